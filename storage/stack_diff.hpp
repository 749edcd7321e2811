#pragma once

#include <cstddef>
#include <stop_token>
#include <string>
#include <vector>

#include <hutch/messages/changes.hpp>
#include <hutch/storage/stack_cursor.hpp>

namespace hutch::storage {

/// One folder of a sandbox, as it was and as it is.
struct ComparedFolder {
  /// Where the sandbox sees it. It is empty for the root.
  std::string path{};
  Stack before{};
  Stack now{};
  /// How many of the lowest trees are the same in both. Those are not searched.
  std::size_t shared = 0;
  /// The mount points in it. They, and new directories that lead to them, are no changes. A path
  /// that ends in a slash hides only those directories.
  std::vector<std::string> hidden{};
};

/// Compares types, modes, owners, contents and symlinks' targets, and not times.
Result<Changes> find_changes(const std::vector<ComparedFolder>& folders,
                             const std::stop_token& stop);

}  // namespace hutch::storage
