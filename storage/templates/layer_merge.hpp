#pragma once

#include <filesystem>
#include <stop_token>

#include <hutch/messages/error.hpp>

namespace hutch::storage {

/// Applies a layer, deletions included, to the directory `merged`, which then stands for both.
/// Files are linked, not copied.
Result<void> merge_layer(const std::filesystem::path& layer, const std::filesystem::path& merged,
                         const std::stop_token& stop);

}  // namespace hutch::storage
