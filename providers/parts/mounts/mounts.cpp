#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>

#include <hutch/messages/error.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/mounts/host_paths.hpp>
#include <hutch/providers/parts/mounts/mount_namespace.hpp>
#include <hutch/providers/parts/mounts/mounts.hpp>
#include <hutch/providers/parts/mounts/setuid_scan.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/owner.hpp>
#include <hutch/storage/state_directory.hpp>

namespace hutch {
namespace {

int write_map(const Fd& process, const char* name, unsigned on_disk, unsigned seen) {
  const auto line = fmt::format("{} {} 1\n", on_disk, seen);
  const Fd map{::openat(process.get(), name, O_WRONLY | O_CLOEXEC)};
  return map ? static_cast<int>(::write(map.get(), line.data(), line.size())) : -1;
}

/// The kernel takes a mount's mapping from a user namespace.
Result<Fd> make_mapping(Owner owner, Owner sandbox) {
  Fd process;
  Fd mapping;
  const auto make = [&] {
    if (::unshare(CLONE_NEWUSER) < 0) {
      return -1;
    }
    process.reset(::open("/proc/self", O_PATH | O_CLOEXEC));
    mapping.reset(::open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC));
    return mapping.get();
  };
  const auto fill = [&](pid_t) {
    return write_map(process, "uid_map", owner.user, sandbox.user) < 0
               ? -1
               : write_map(process, "gid_map", owner.group, sandbox.group);
  };
  if (run_in_child(make, fill) < 0) {
    return system_failure(errno, "Cannot make a user namespace for the mount");
  }
  return mapping;
}

/// Makes the files of `owner` in a detached mount those of `sandbox`, and the other way round for
/// what is written. Only root can.
Result<void> map_owner(int tree, Owner owner, Owner sandbox) {
  HUTCH_LET(mapping, make_mapping(owner, sandbox));
  mount_attr change{};
  change.attr_set = MOUNT_ATTR_IDMAP;
  change.userns_fd = static_cast<unsigned>(mapping.get());
  // One mount beneath that cannot be mapped fails them all, so the top one is then mapped alone.
  for (const unsigned reach : {AT_RECURSIVE, 0}) {
    if (::mount_setattr(tree, "", AT_EMPTY_PATH | reach, &change, sizeof change) == 0) {
      return {};
    }
  }
  return fail(Errc::mount_failed,
              "{}; use a directory on ext4, XFS or Btrfs, or run Hutch as the directory's owner",
              system_failure(errno, "Its file system cannot map owners").value().message);
}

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
  struct WalkEnd {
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

  Result<WalkEnd> walk(const std::filesystem::path& path, Route route);
  Result<Node> reach(const std::filesystem::path& path, Route route);
  Result<Node> enter(const Node& directory, const std::string& name, std::optional<NodeKind> make);
  Result<Node> pin(const Node& directory, const std::string& name, const Node& entry);
  Result<void> cover_with_file(const Node& target);

  const MountNamespace& space_;
  StateDirectory& state_;
  Paths writable_mounts_;
};

namespace fs = std::filesystem;

std::string_view describe(const Node& node) {
  if (node.kind == NodeKind::other) {
    return S_ISLNK(node.mode) ? "a symlink" : "a special file";
  }
  return node.kind == NodeKind::file ? "a file" : "a directory";
}

Failure in_the_way(const fs::path& path, const Node& node) {
  return fail(Errc::mount_failed, "{} is {} in the sandbox; remove it, or choose another path",
              path.string(), describe(node));
}

/// Whether the failure came from a missing permission or a bad name, which would stop commands too.
bool also_stops_commands(const Error& error) {
  return error.code == Errc::permission_denied || error.code == Errc::invalid_argument;
}

Result<Node> GuestView::enter(const Node& directory, const std::string& name,
                              std::optional<NodeKind> make) {
  auto found = space_.find(directory, name);
  if (found || found.error().code != Errc::not_found || !make) {
    return found;
  }
  HUTCH_TRY(space_.make(directory, name, *make));
  return space_.find(directory, name);
}

Result<Node> GuestView::pin(const Node& directory, const std::string& name, const Node& entry) {
  HUTCH_LET(tree, space_.copy(entry));
  HUTCH_TRY(space_.attach(tree, entry, false));
  return space_.find(directory, name);
}

Result<GuestView::WalkEnd> GuestView::walk(const fs::path& path, Route route) {
  HUTCH_LET(root, space_.root());
  WalkEnd at{.node = std::move(root), .path = "/"};
  for (const auto& name : path.relative_path()) {
    if (at.node.kind != NodeKind::directory) {
      at.obstacle = in_the_way(at.path, at.node).value();
      break;
    }
    const auto next_path = at.path / name;
    const bool last = next_path == path;
    auto next = enter(at.node, name, last || !route.make ? route.make : NodeKind::directory);
    if (next && route.pin && !last && next->kind == NodeKind::directory && !next->is_mount_root &&
        lies_within_any(next_path, writable_mounts_)) {
      HUTCH_LET(pinned, pin(at.node, name, *next));
      next = std::move(pinned);
    }
    if (!next) {
      at.obstacle = next.error();
      at.obstacle->message = fmt::format("{}: {}", next_path.string(), next.error().message);
      break;
    }
    at = {.node = std::move(*next), .path = next_path};
  }
  return at;
}

Result<Node> GuestView::reach(const fs::path& path, Route route) {
  HUTCH_LET(stop, walk(path, route));
  if (stop.obstacle) {
    return Failure{std::move(*stop.obstacle)};
  }
  return std::move(stop.node);
}

Result<void> GuestView::mount(const Node& tree, const fs::path& path, bool read_only) {
  HUTCH_LET(target, reach(path, {.make = tree.kind, .pin = read_only}));
  if (target.kind != tree.kind) {
    return in_the_way(path, target);
  }
  HUTCH_TRY(space_.attach(tree, target, read_only));
  if (!read_only) {
    writable_mounts_.push_back(path);
  }
  return {};
}

Result<void> GuestView::freeze(const fs::path& path) {
  HUTCH_LET(target, reach(path, {}));
  HUTCH_LET(tree, space_.copy(target));
  return space_.attach(tree, target, true);
}

Result<void> GuestView::cover(const fs::path& path, NodeKind kind) {
  HUTCH_LET(stop, walk(path, {.make = kind, .pin = true}));
  if (stop.node.kind != NodeKind::directory) {
    // A link such as /lib is the system's own, and no program would run without it.
    const bool system_link = S_ISLNK(stop.node.mode) && stop.path.parent_path() == "/";
    return system_link ? Result<void>{} : cover_with_file(stop.node);
  }
  if (stop.obstacle) {
    return also_stops_commands(*stop.obstacle) ? Result<void>{} : Failure{*stop.obstacle};
  }
  HUTCH_LET(empty, space_.empty_directory());
  return space_.attach(empty, stop.node, true);
}

Result<void> GuestView::cover_with_file(const Node& target) {
  // The mount keeps the file after the scratch directory has gone.
  HUTCH_LET(scratch, state_.scratch());
  const auto file = scratch->path() / "empty";
  if (::mknod(file.c_str(), S_IFREG, 0) < 0 || ::chmod(file.c_str(), 0444) < 0) {
    return system_failure(errno, "Cannot make an empty file");
  }
  HUTCH_LET(empty, space_.copy_from_host(file));
  return space_.attach(empty, target, true);
}

namespace fs = std::filesystem;

Result<void> check_guest_path(const Mount& mount) {
  HUTCH_TRY(validate(mount));
  if (lies_within_any(normal_path(mount.guest), {"/proc", "/dev"})) {
    return fail(Errc::invalid_argument, "Nothing can be mounted in /proc or /dev");
  }
  return {};
}

void mark_failed(MountState& state, std::string_view reason) {
  state.status = MountStatus::failed;
  state.error = reason;
}

/// The mounts that can be tried, by guest path, which puts each before those nested in it.
std::map<fs::path, MountState*> in_mounting_order(std::vector<MountState>& states) {
  std::map<fs::path, MountState*> ordered;
  for (auto& state : states) {
    if (const auto checked = check_guest_path(state.mount); !checked) {
      mark_failed(state, checked.error().message);
    } else if (!ordered.emplace(normal_path(state.mount.guest), &state).second) {
      mark_failed(state, "An earlier mount has that path");
    }
  }
  return ordered;
}

/// Gives root's sandbox the rights of the directory's owner. Returns whose rights it has.
Result<uid_t> adopt_owner(const Node& tree, bool read_only) {
  const auto sandbox = sandbox_owner();
  if (!sandbox) {
    return ::geteuid();
  }
  // Root's rights over a public directory such as /etc would only add its secrets and sockets.
  const mode_t reading = tree.kind == NodeKind::directory ? S_IROTH | S_IXOTH : S_IROTH;
  const bool is_public = (tree.mode & reading) == reading;
  if (tree.owner == *sandbox || (read_only && is_public && tree.owner.user == 0)) {
    return sandbox->user;
  }
  const auto mapped = map_owner(tree.fd.get(), tree.owner, *sandbox);
  if (!mapped && !(read_only && is_public)) {
    return Failure{mapped.error()};
  }
  return mapped ? tree.owner.user : sandbox->user;
}

class Mounter {
 public:
  Mounter(const Step& step, const MountNamespace& space, Paths hidden)
      : step_(step),
        space_(space),
        view_(space, step.services.state()),
        hidden_(std::move(hidden)),
        writable_(host_directories(step.mounts, true)) {
    writable_.insert(writable_.end(), hidden_.begin(), hidden_.end());
  }

  Result<void> hide_within(const Paths& shown) {
    for (const auto& directory : hidden_) {
      if (lies_within_any(directory, shown)) {
        HUTCH_TRY(view_.cover(directory, NodeKind::directory));
      }
    }
    return {};
  }

  Result<void> apply_or_cover(const fs::path& guest, MountState& state) {
    const auto applied = apply(guest, state.mount);
    if (applied) {
      state.status = MountStatus::mounted;
      return {};
    }
    mark_failed(state, applied.error().message);
    std::error_code ignored;
    const bool is_file = fs::is_regular_file(state.mount.host, ignored);
    const auto covered = view_.cover(guest, is_file ? NodeKind::file : NodeKind::directory);
    if (!covered) {
      const auto context = fmt::format("The mount at {} failed ({}), and its path cannot be closed",
                                       state.mount.guest, state.error);
      return Failure{caused_by(Errc::mount_failed, context, covered.error())};
    }
    return {};
  }

 private:
  Result<void> apply(const fs::path& guest, const Mount& mount) {
    HUTCH_LET(host, resolve_host_path(mount.host, writable_));
    HUTCH_LET(tree, open_source(host));
    HUTCH_LET(user, adopt_owner(tree, mount.read_only));
    Paths setuid_places;
    if (!mount.read_only) {
      HUTCH_LET(found, find_setuid_places(
                           {.top = host, .user = user, .skipped = hidden_, .stop = step_.stop}));
      setuid_places = std::move(found);
    }

    HUTCH_TRY(view_.mount(tree, guest, mount.read_only));
    for (const auto& directory : hidden_) {
      if (const auto shown = rebase(directory, host, guest)) {
        HUTCH_TRY(view_.cover(*shown, NodeKind::directory));
      }
    }
    for (const auto& place : setuid_places) {
      HUTCH_TRY(view_.freeze(rebase(place, host, guest).value()));
    }
    return {};
  }

  Result<Node> open_source(const fs::path& host) const {
    if (lies_within_any(host, hidden_)) {
      return fail(Errc::mount_failed,
                  "It lies in Hutch's state directory or template store, which no sandbox may see");
    }
    HUTCH_LET(tree, space_.copy_from_host(host));
    if (tree.kind == NodeKind::other) {
      return fail(Errc::mount_failed, "It is neither a directory nor a regular file");
    }
    return std::move(tree);
  }

  const Step& step_;
  const MountNamespace& space_;
  GuestView view_;
  Paths hidden_;
  /// The host directories that sandboxes can write to.
  Paths writable_;
};

}  // namespace

Result<std::vector<MountState>> attach_mounts(const Step& step, const MountSite& site) {
  std::vector<MountState> states;
  states.reserve(step.mounts.size());
  for (const auto& mount : step.mounts) {
    states.push_back({.mount = mount});
  }
  const auto ordered = in_mounting_order(states);
  const auto is_shown = [&](const fs::path& own) {
    return !own.empty() && lies_within_any(own, site.shown);
  };
  if (ordered.empty() && !is_shown(step.services.state().path()) &&
      !is_shown(step.services.checkpoint_directory())) {
    return states;
  }
  HUTCH_LET(space, MountNamespace::open(site.guest));
  HUTCH_LET(hidden, private_directories(step.services, site.template_directory,
                                        host_directories(step.mounts, false)));
  Mounter mounter{step, space, std::move(hidden)};
  HUTCH_TRY(mounter.hide_within(site.shown));
  HUTCH_TRY(space.with_writable_root([&]() -> Result<void> {
    for (const auto& [guest, state] : ordered) {
      HUTCH_TRY(mounter.apply_or_cover(guest, *state));
    }
    return {};
  }));
  return states;
}

}  // namespace hutch
