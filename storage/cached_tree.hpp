#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include <hutch/messages/error.hpp>
#include <hutch/storage/disk.hpp>

// Trees that are slow to build, kept for all of one user's processes.

namespace hutch::storage {

/// Where the /etc of sandboxes without a template is cached, in the user's cache directory.
Result<std::filesystem::path> etc_cache_directory();

/// A finished tree, which no other process removes while this lives.
struct CachedTree {
  std::filesystem::path path{};
  FileLock lock{};
};

/// Makes a directory at the path that it is given, and fills it.
using TreeBuilder = std::function<Result<void>(const std::filesystem::path&)>;

/// The tree of this `version` in `cache`, a private directory that holds nothing else. If there is
/// none, builds it, and removes the versions that nobody holds. No caller waits for another.
///
/// Nothing is forced to disk, so `version` must change when the machine restarts.
Result<CachedTree> hold_cached_tree(const std::filesystem::path& cache, const std::string& version,
                                    const TreeBuilder& build);

}  // namespace hutch::storage
