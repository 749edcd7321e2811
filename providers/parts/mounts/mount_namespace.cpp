#include <fcntl.h>
#include <linux/nsfs.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstddef>
#include <memory>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/dumpable_keeper.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/signal_block.hpp>
#include <hutch/providers/parts/mounts/mount_namespace.hpp>

namespace hutch {
namespace {

/// Takes what a system call returned: a descriptor, or -1 with errno.
Result<Node> to_node(int descriptor, std::string_view action) {
  Fd fd{descriptor};
  struct statx status {};
  if (!fd || ::statx(fd.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS, &status) < 0) {
    return system_failure(errno, action);
  }
  const auto plain = S_ISREG(status.stx_mode) ? NodeKind::file : NodeKind::other;
  return Node{.fd = std::move(fd),
              .kind = S_ISDIR(status.stx_mode) ? NodeKind::directory : plain,
              .owner = {status.stx_uid, status.stx_gid},
              .mode = status.stx_mode,
              .is_mount_root = (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0};
}

Result<void> to_result(int returned, std::string_view action) {
  if (returned < 0) {
    return system_failure(errno, action);
  }
  return {};
}

int copy_mounts(int fd) {
  return ::open_tree(fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
}

int copy_mounts(const char* path) {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .mode = 0, .resolve = RESOLVE_NO_SYMLINKS};
  const Fd source{static_cast<int>(::syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how))};
  return source ? copy_mounts(source.get()) : -1;
}

}  // namespace

Result<MountNamespace> MountNamespace::open(pid_t guest) {
  const auto process = fmt::format("/proc/{}", guest);
  MountNamespace space;
  space.root_.reset(::open((process + "/root").c_str(), O_PATH | O_CLOEXEC));
  space.mounts_.reset(::open((process + "/ns/mnt").c_str(), O_RDONLY | O_CLOEXEC));
  if (space.root_ && space.mounts_) {
    // This is not the guest's own user namespace, which bubblewrap nests in this one.
    space.users_.reset(::ioctl(space.mounts_.get(), NS_GET_USERNS));
  }
  if (!space.users_) {
    return system_failure(errno, "Cannot reach the sandbox's namespaces");
  }
  return space;
}

int MountNamespace::inside(const std::function<int()>& work) const {
  return run_in_child([&] {
    if (identity_) {
      ::setfsgid(identity_->group);
      ::setfsuid(identity_->user);
    }
    const bool entered =
        ::setns(users_.get(), CLONE_NEWUSER) == 0 && ::setns(mounts_.get(), CLONE_NEWNS) == 0;
    return entered ? work() : -1;
  });
}

Result<Node> MountNamespace::root() const {
  return to_node(::fcntl(root_.get(), F_DUPFD_CLOEXEC, 0), "Cannot open the sandbox's root");
}

Result<Node> MountNamespace::find(const Node& directory, const std::string& name) const {
  const auto look = [&] {
    return ::openat(directory.fd.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC);
  };
  const int found = look();
  // Inside, no mode that the sandbox gave its own directories is in the way.
  return to_node(found < 0 && errno == EACCES ? inside(look) : found, "Cannot look it up");
}

Result<void> MountNamespace::make(const Node& directory, const std::string& name,
                                  NodeKind kind) const {
  const int made = inside([&] {
    // The child's own umask, so that the host program's does not close the path.
    ::umask(022);
    return kind == NodeKind::directory
               ? ::mkdirat(directory.fd.get(), name.c_str(), 0755)
               : ::mknodat(directory.fd.get(), name.c_str(), S_IFREG | 0644, 0);
  });
  return to_result(made < 0 && errno == EEXIST ? 0 : made, "Cannot make the mount point");
}

Result<Node> MountNamespace::copy_from_host(const std::filesystem::path& path) const {
  // Other users may copy mounts only from a namespace that they own.
  const auto from_own_namespace = [&] {
    const bool entered = ::setns(users_.get(), CLONE_NEWUSER) == 0 && ::unshare(CLONE_NEWNS) == 0;
    return entered ? copy_mounts(path.c_str()) : -1;
  };
  const auto action = "Cannot open " + path.string();
  return to_node(identity_ ? copy_mounts(path.c_str()) : run_in_child(from_own_namespace), action);
}

Result<Node> MountNamespace::copy(const Node& node) const {
  return to_node(inside([&] { return copy_mounts(node.fd.get()); }), "Cannot copy a mount");
}

Result<Node> MountNamespace::empty_directory() const {
  const int tree = inside([] {
    const Fd system{::fsopen("tmpfs", FSOPEN_CLOEXEC)};
    const bool made = system &&
                      ::fsconfig(system.get(), FSCONFIG_SET_STRING, "mode", "555", 0) == 0 &&
                      ::fsconfig(system.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0;
    return made ? ::fsmount(system.get(), FSMOUNT_CLOEXEC, 0) : -1;
  });
  return to_node(tree, "Cannot make an empty directory");
}

Result<void> MountNamespace::attach(const Node& tree, const Node& target, bool read_only) const {
  mount_attr change{};
  change.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (read_only ? MOUNT_ATTR_RDONLY : 0);
  // Otherwise the host's later mounts would come in, writable, and those made here would go out.
  change.propagation = MS_PRIVATE;
  const auto restrict = [&] {
    return ::mount_setattr(tree.fd.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change);
  };
  const auto move = [&] {
    return ::move_mount(tree.fd.get(), "", target.fd.get(), "",
                        MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
  };
  return to_result(inside([&] { return restrict() < 0 ? -1 : move(); }), "Cannot attach the mount");
}

Result<void> MountNamespace::change_root(std::uint64_t set, std::uint64_t clear) const {
  mount_attr change{};
  change.attr_set = set;
  change.attr_clr = clear;
  const int changed = inside(
      [&] { return ::mount_setattr(root_.get(), "", AT_EMPTY_PATH, &change, sizeof change); });
  if (changed < 0 && errno == ENOSYS) {
    return fail(Errc::isolation_unavailable, "Mounts need Linux 5.12 or newer");
  }
  return to_result(changed, "Cannot change the sandbox's root mount");
}

Result<void> MountNamespace::with_writable_root(const std::function<Result<void>()>& work) const {
  struct statvfs status {};
  HUTCH_TRY(to_result(::fstatvfs(root_.get(), &status), "Cannot examine the sandbox's root"));
  if ((status.f_flag & ST_RDONLY) == 0) {
    return work();
  }
  HUTCH_TRY(change_root(0, MOUNT_ATTR_RDONLY));
  auto outcome = work();
  HUTCH_TRY(change_root(MOUNT_ATTR_RDONLY, 0));
  return outcome;
}

}  // namespace hutch
