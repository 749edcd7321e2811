#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/mounts/id_map.hpp>
#include <hutch/providers/parts/mounts/short_child.hpp>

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
  const auto fill = [&] {
    return write_map(process, "uid_map", owner.user, sandbox.user) < 0
               ? -1
               : write_map(process, "gid_map", owner.group, sandbox.group);
  };
  if (run_in_child(make, fill) < 0) {
    return system_failure(errno, "Cannot make a user namespace for the mount");
  }
  return mapping;
}

}  // namespace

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

}  // namespace hutch
