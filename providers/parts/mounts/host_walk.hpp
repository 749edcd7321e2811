#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <functional>
#include <stop_token>

#include <hutch/providers/parts/mounts/host_paths.hpp>

namespace hutch {

/// The deepest level that a walk of a host directory reaches.
inline constexpr int max_walk_depth = 128;

/// What a walk has come to.
struct HostEntry {
  /// The directory that holds it, open and by its path, and its name there.
  int parent = -1;
  const std::filesystem::path& above;
  const char* name = "";
  struct statx status {};

  std::filesystem::path path() const { return above / name; }
};

struct HostWalk {
  /// A file or a directory on the host, without symlinks.
  std::filesystem::path top{};
  /// Directories that the sandbox does not see.
  Paths skipped{};
  std::stop_token stop{};
  bool with_symlinks = false;
  /// Says whether to go into the entry, if it is a directory.
  std::function<Result<bool>(const HostEntry&)> visit{};
  /// For a directory that is closed to this user, or lies too deep.
  std::function<Result<void>(const HostEntry&)> on_unsearched{};
};

/// Walks what a mount shows. Unlike a sandbox's own tree, that may hold other mounts, which are
/// entered, and other people's files, whose modes are left alone. No symlink is followed.
Result<void> walk_host_directory(const HostWalk& walk);

}  // namespace hutch
