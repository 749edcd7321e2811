#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hutch::storage {

/// The names that make up a path, without empty ones and `.`.
std::vector<std::string> path_names(std::string_view path);

/// A path in quotes, cut down to what a message can carry.
std::string quoted_path(std::string_view path);

}  // namespace hutch::storage
