#include <sys/stat.h>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/mounts/guest_view.hpp>
#include <hutch/storage/state_directory.hpp>

namespace hutch {
namespace {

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

/// Whether the failure was for want of a right or a sound name, which commands would lack too.
bool also_stops_commands(const Error& error) {
  return error.code == Errc::permission_denied || error.code == Errc::invalid_argument;
}

}  // namespace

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

Result<GuestView::Stop> GuestView::walk(const fs::path& path, Route route) {
  HUTCH_LET(root, space_.root());
  Stop at{.node = std::move(root), .path = "/"};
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

}  // namespace hutch
