#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/run_in_child.hpp>
#include <hutch/storage/owner.hpp>

namespace hutch {

enum class NodeKind : std::uint8_t { directory, file, other };

/// A file, or a mount that may not be attached yet, held by a descriptor that no rename redirects.
struct Node {
  Fd fd{};
  NodeKind kind = NodeKind::other;
  Owner owner{};
  mode_t mode = 0;
  bool is_mount_root = false;
};

/// A sandbox's mounts, changed from outside. Commands lack the capability to undo any of it.
class MountNamespace {
 public:
  static Result<MountNamespace> open(pid_t guest);

  Result<Node> root() const;

  /// The entry of a directory in the sandbox. A symlink is not followed.
  Result<Node> find(const Node& directory, const std::string& name) const;

  /// Makes an empty entry, as the sandbox's user.
  Result<void> make(const Node& directory, const std::string& name, NodeKind kind) const;

  /// A detached copy of what is at a host path without symlinks, with the mounts beneath it.
  Result<Node> copy_from_host(const std::filesystem::path& path) const;

  /// A detached copy of something in the sandbox, with the mounts beneath it.
  Result<Node> copy(const Node& node) const;

  /// A detached empty directory.
  Result<Node> empty_directory() const;

  /// Attaches a detached mount, with setuid bits and devices disabled all the way down.
  Result<void> attach(const Node& tree, const Node& target, bool read_only) const;

  /// Runs `work` while the sandbox's root directory can take new mount points.
  Result<void> with_writable_root(const std::function<Result<void>()>& work) const;

 private:
  MountNamespace() = default;

  int inside(const std::function<int()>& work) const;
  Result<void> change_root(std::uint64_t set, std::uint64_t clear) const;

  std::optional<Owner> identity_ = sandbox_owner();
  Fd root_;
  Fd mounts_;
  Fd users_;
};

}  // namespace hutch
