#pragma once

#include <filesystem>
#include <optional>

#include <hutch/providers/parts/mounts/host_paths.hpp>
#include <hutch/providers/parts/mounts/mount_namespace.hpp>

namespace hutch {

class StateDirectory;

/// Changes what a sandbox sees at a path. Paths are absolute and normal, and no symlink in one is
/// ever followed.
class GuestView {
 public:
  GuestView(const MountNamespace& space, StateDirectory& state) : space_(space), state_(state) {}

  /// Attaches a detached mount, making the mount point and its parents.
  Result<void> mount(const Node& tree, const std::filesystem::path& path, bool read_only);

  /// Makes what is at `path` read-only.
  Result<void> freeze(const std::filesystem::path& path);

  /// Makes `path` empty and read-only, and a `kind` if it is missing. If a symlink or a file is in
  /// the way, that is covered instead. A path that cannot be made needs no cover.
  Result<void> cover(const std::filesystem::path& path, NodeKind kind);

 private:
  /// How far a walk got.
  struct Stop {
    Node node{};
    std::filesystem::path path{};
    /// Why that is short of the goal.
    std::optional<Error> obstacle{};
  };

  struct Route {
    /// What to make at the end, along with its parents, if it is missing.
    std::optional<NodeKind> make{};
    /// Makes a mount point of each directory on the way that lies in a writable mount. Otherwise a
    /// command could rename one, and put its own files at the path on the host.
    bool pin = false;
  };

  Result<Stop> walk(const std::filesystem::path& path, Route route);
  Result<Node> reach(const std::filesystem::path& path, Route route);
  Result<Node> enter(const Node& directory, const std::string& name, std::optional<NodeKind> make);
  Result<Node> pin(const Node& directory, const std::string& name, const Node& entry);
  Result<void> cover_with_file(const Node& target);

  const MountNamespace& space_;
  StateDirectory& state_;
  Paths writable_mounts_;
};

}  // namespace hutch
