#include <fcntl.h>
#include <sys/sysmacros.h>

#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>

#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/entry_access.hpp>

namespace hutch::storage {
namespace {

struct WidenedMode {
  mode_t original = 0;
  mode_t widened = 0;
  int walks = 0;
};

struct WidenedModes {
  std::shared_mutex mutex{};
  std::map<FileId, WidenedMode> by_file{};
};

WidenedModes& widened_modes() {
  // Never destroyed, because a runtime with static storage removes its files at exit.
  static auto* const instance = new WidenedModes;
  return *instance;
}

/// Pins the entry, so that a symlink put in its place cannot redirect a change of mode.
Fd pin(int parent, const char* name, const EntryStatus& expected) {
  Fd pinned{::openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)};
  struct stat found {};
  if (!pinned || ::fstat(pinned.get(), &found) != 0) {
    return {};
  }
  if (file_id(found) != file_id(expected) || ((found.st_mode ^ expected.st_mode) & S_IFMT) != 0) {
    errno = ENOENT;
    return {};
  }
  return pinned;
}

}  // namespace

bool read_status(int parent, const char* name, EntryStatus& status) {
  const std::shared_lock lock{widened_modes().mutex};
  struct statx raw {};
  if (::statx(parent, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_BASIC_STATS, &raw) != 0) {
    return false;
  }
  status.st_dev = makedev(raw.stx_dev_major, raw.stx_dev_minor);
  status.st_rdev = makedev(raw.stx_rdev_major, raw.stx_rdev_minor);
  status.st_ino = raw.stx_ino;
  status.st_mode = raw.stx_mode;
  status.st_nlink = raw.stx_nlink;
  status.st_uid = raw.stx_uid;
  status.st_gid = raw.stx_gid;
  status.st_size = static_cast<off_t>(raw.stx_size);
  status.st_blocks = static_cast<blkcnt_t>(raw.stx_blocks);
  status.st_atim = {.tv_sec = raw.stx_atime.tv_sec, .tv_nsec = raw.stx_atime.tv_nsec};
  status.st_mtim = {.tv_sec = raw.stx_mtime.tv_sec, .tv_nsec = raw.stx_mtime.tv_nsec};
  status.mount_point = (raw.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
  const auto mode = widened_modes().by_file.find(file_id(status));
  if (mode != widened_modes().by_file.end() && mode->second.widened == status.st_mode) {
    status.st_mode = mode->second.original;
  }
  return true;
}

bool is_locked(const EntryStatus& status, mode_t access) {
  return (status.st_mode & access) != access && status.st_uid != 0 && status.st_uid == ::geteuid();
}

bool unlock(int parent, const char* name, const EntryStatus& status, mode_t access) {
  const Fd pinned = pin(parent, name, status);
  return pinned &&
         ::chmod(descriptor_path(pinned.get()).c_str(), (status.st_mode | access) & ALLPERMS) == 0;
}

Fd open_widened(int parent, const char* name, const EntryStatus& status, mode_t access) {
  const Fd pinned = pin(parent, name, status);
  if (!pinned) {
    return {};
  }
  const std::string path = descriptor_path(pinned.get());
  const std::scoped_lock lock{widened_modes().mutex};
  if (::chmod(path.c_str(), (status.st_mode | access) & ALLPERMS) != 0) {
    return {};
  }
  Fd opened{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  if (!opened) {
    const int cause = errno;
    if (!widened_modes().by_file.contains(file_id(status))) {
      ::chmod(path.c_str(), status.st_mode & ALLPERMS);
    }
    errno = cause;
    return {};
  }
  WidenedMode& mode = widened_modes().by_file[file_id(status)];
  mode = {.original = status.st_mode, .widened = status.st_mode | access, .walks = mode.walks + 1};
  return opened;
}

void restore_mode(int fd, const EntryStatus& status) {
  const std::scoped_lock lock{widened_modes().mutex};
  const auto mode = widened_modes().by_file.find(file_id(status));
  if (--mode->second.walks > 0) {
    return;
  }
  // A mode that the sandbox has set meanwhile stands.
  struct stat now {};
  if (::fstat(fd, &now) == 0 && now.st_mode == mode->second.widened) {
    ::fchmod(fd, mode->second.original & ALLPERMS);
  }
  widened_modes().by_file.erase(mode);
}

}  // namespace hutch::storage
