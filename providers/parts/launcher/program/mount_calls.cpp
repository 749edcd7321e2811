#include <fcntl.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include <hutch/providers/parts/launcher/program/mount_calls.hpp>

namespace hutch::guest {

Fd copy_mounts(int directory, const char* path) {
  return Fd{::open_tree(
      directory, path,
      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW)};
}

Fd make_tmpfs(const char* mode) {
  const Fd system{::fsopen("tmpfs", FSOPEN_CLOEXEC)};
  const bool made = system && ::fsconfig(system.get(), FSCONFIG_SET_STRING, "mode", mode, 0) == 0 &&
                    ::fsconfig(system.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0;
  return Fd{made ? ::fsmount(system.get(), FSMOUNT_CLOEXEC, 0) : -1};
}

bool attach_mounts(const Fd& tree, int directory, const char* path, std::uint64_t attributes) {
  mount_attr change{};
  change.attr_set = attributes;
  // Otherwise the host's later mounts would come in, writable, and those made here would go out.
  change.propagation = MS_PRIVATE;
  constexpr unsigned everywhere = AT_EMPTY_PATH | AT_RECURSIVE;
  return tree && ::mount_setattr(tree.get(), "", everywhere, &change, sizeof change) == 0 &&
         ::move_mount(tree.get(), "", directory, path,
                      MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

bool attach_text(std::string_view text, int directory, const char* path) {
  // The mount keeps the file after its name has gone.
  constexpr const char* draft = "/dev/shm/text";
  return write_file(draft, text) &&
         attach_mounts(copy_mounts(AT_FDCWD, draft), directory, path, MOUNT_ATTR_RDONLY) &&
         ::unlink(draft) == 0;
}

bool pivot_here() {
  return ::syscall(SYS_pivot_root, ".", ".") == 0 && ::umount2(".", MNT_DETACH) == 0 &&
         ::chdir("/") == 0;
}

bool write_file(const char* path, std::string_view text) {
  const Fd file{::open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644)};
  return file && ::write(file.get(), text.data(), text.size()) == std::ssize(text);
}

std::string path_to(const Fd& file) {
  return "/proc/self/fd/" + std::to_string(file.get());
}

}  // namespace hutch::guest
