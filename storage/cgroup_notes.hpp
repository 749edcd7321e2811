#pragma once

#include <filesystem>
#include <string_view>

#include <hutch/messages/error.hpp>

// Cgroups outlive a killed program, so its state directory notes where it made them.

namespace hutch::storage {

/// Notes that groups named `hutch-IDENTITY...` may exist beneath `parent`.
Result<void> note_cgroups(const std::filesystem::path& state, const std::filesystem::path& parent,
                          std::string_view identity);

/// Thaws and removes the noted groups, and their notes. Their processes end by themselves once
/// their runtime has; a group that is still busy after two seconds keeps its note.
void remove_noted_cgroups(const std::filesystem::path& state);

}  // namespace hutch::storage
