#include <sys/stat.h>

#include <algorithm>
#include <map>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/mounts/guest_view.hpp>
#include <hutch/providers/parts/mounts/id_map.hpp>
#include <hutch/providers/parts/mounts/mounts.hpp>
#include <hutch/providers/parts/mounts/private_directories.hpp>
#include <hutch/providers/parts/mounts/setuid_scan.hpp>
#include <hutch/providers/services.hpp>

namespace hutch {
namespace {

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
