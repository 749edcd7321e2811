#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace hutch {

/// Looks for a program in the absolute directories of this process's PATH.
std::optional<std::filesystem::path> find_program(std::string_view name);

}  // namespace hutch
