#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/posix/run_in_child.hpp>
#include <hutch/providers/parts/mounts/host_walk.hpp>
#include <hutch/providers/parts/mounts/mount_owner.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/host_ids.hpp>
#include <hutch/storage/tree_walk.hpp>

namespace hutch {
namespace {

/// The owner's id on disk is seen as the main user's. The sandbox's other ids stay as they are.
int write_map(pid_t process, const char* name, Owner owner, const HostIds& ids,
              std::uint32_t Owner::*kind) {
  auto map = fmt::format("{} {} 1\n", owner.*kind, ids.own.*kind);
  if (ids.subordinate && ids.slots(owner).*kind == 0) {
    map += fmt::format("{0} {0} {1}\n", *ids.subordinate.*kind, max_sandbox_id);
  }
  errno = write_kernel_file(fmt::format("/proc/{}/{}", process, name), map);
  return errno == 0 ? 0 : -1;
}

/// The kernel takes a mount's mapping from a user namespace.
Result<Fd> make_mapping(Owner owner, const HostIds& ids) {
  Fd mapping;
  const auto make = [&] {
    if (::unshare(CLONE_NEWUSER) < 0) {
      return -1;
    }
    mapping.reset(::open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC));
    return mapping.get();
  };
  const auto fill = [&](pid_t child) {
    return write_map(child, "uid_map", owner, ids, &Owner::user) < 0
               ? -1
               : write_map(child, "gid_map", owner, ids, &Owner::group);
  };
  if (run_in_child(make, fill) < 0) {
    return system_failure(errno, "Cannot make a user namespace for the mount");
  }
  return mapping;
}

/// Makes the files of `owner` in a detached mount those of the sandbox's main user, and the other
/// way round for what is written. Only root can.
Result<void> map_owner(const Fd& mount, Owner owner) {
  HUTCH_LET(ids, host_ids());
  HUTCH_LET(mapping, make_mapping(owner, *ids));
  mount_attr change{};
  change.attr_set = MOUNT_ATTR_IDMAP;
  change.userns_fd = static_cast<unsigned>(mapping.get());
  // One mount beneath that cannot be mapped fails them all, so the top one is then mapped alone.
  for (const unsigned reach : {AT_RECURSIVE, 0}) {
    if (::mount_setattr(mount.get(), "", AT_EMPTY_PATH | reach, &change, sizeof change) == 0) {
      return {};
    }
  }
  return fail(Errc::mount_failed,
              "{}; use a directory on ext4, XFS or Btrfs, or run Hutch as the directory's owner",
              system_failure(errno, "Its file system cannot map owners").value().message);
}

std::chrono::system_clock::time_point made_at(const struct statx& status) {
  const auto time = (status.stx_mask & STATX_BTIME) != 0 ? status.stx_btime : status.stx_ctime;
  return std::chrono::system_clock::time_point{std::chrono::seconds{time.tv_sec} +
                                               std::chrono::nanoseconds{time.tv_nsec}};
}

/// Carries a walk on beneath a new directory that lies too deep for it.
class DeepVisitor final : public storage::TreeVisitor {
 public:
  explicit DeepVisitor(decltype(HostWalk::visit) visit) : visit_(std::move(visit)) {}

  Result<void> enter(const storage::TreeEntry& directory) override { return visit(directory); }

  Result<void> visit(const storage::TreeEntry& entry) override {
    HostEntry found{.parent = entry.parent, .above = unknown_, .name = entry.name};
    if (::statx(entry.parent, entry.name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME,
                &found.status) == 0) {
      HUTCH_TRY(visit_(found));
    }
    return {};
  }

 private:
  decltype(HostWalk::visit) visit_;
  std::filesystem::path unknown_;
};

}  // namespace

Result<uid_t> adopt_owner(const Fd& mount, const struct stat& top, bool read_only) {
  const auto sandbox = sandbox_owner();
  if (!sandbox) {
    return ::geteuid();
  }
  const Owner owner{.user = top.st_uid, .group = top.st_gid};
  // Root's rights over a public directory such as /etc would only add its secrets and sockets.
  const mode_t reading = S_ISDIR(top.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
  const bool is_public = (top.st_mode & reading) == reading;
  if (owner == *sandbox || (read_only && is_public && owner.user == 0)) {
    return sandbox->user;
  }
  const auto mapped = map_owner(mount, owner);
  if (!mapped && !(read_only && is_public)) {
    return Failure{mapped.error()};
  }
  return mapped ? owner.user : sandbox->user;
}

Result<void> hand_back_files(const std::filesystem::path& mount, const Paths& skipped,
                             std::chrono::system_clock::time_point since) {
  HUTCH_LET(ids, host_ids());
  struct stat top {};
  if (!ids->subordinate || ::lstat(mount.c_str(), &top) != 0) {
    return {};
  }
  const Owner owner = sandbox_owner() ? Owner{.user = top.st_uid, .group = top.st_gid} : ids->own;
  const auto visit = [&](const HostEntry& entry) -> Result<bool> {
    const Owner slots = ids->slots({.user = entry.status.stx_uid, .group = entry.status.stx_gid});
    if (slots == Owner{} || made_at(entry.status) < since) {
      return slots.user == 0;
    }
    // An id that is not the sandbox's, such as the group of a setgid directory, stays.
    ::fchownat(entry.parent, entry.name, slots.user != 0 ? owner.user : -1,
               slots.group != 0 ? owner.group : -1, AT_SYMLINK_NOFOLLOW);
    return true;
  };
  const auto visit_deep = [&](const HostEntry& directory) -> Result<void> {
    DeepVisitor visitor{visit};
    return made_at(directory.status) < since
               ? Result<void>{}
               : walk_tree(storage::descriptor_path(directory.parent, directory.name), visitor, {});
  };
  return storage::as_every_owner([&] {
    return walk_host_directory({.top = mount,
                                .skipped = skipped,
                                .with_symlinks = true,
                                .visit = visit,
                                .on_unsearched = visit_deep});
  });
}

}  // namespace hutch
