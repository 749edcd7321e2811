#include <dirent.h>
#include <fcntl.h>

#include <memory>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/mounts/host_walk.hpp>

namespace hutch {
namespace {

namespace fs = std::filesystem;

struct CloseDirectory {
  void operator()(DIR* directory) const { ::closedir(directory); }
};

Result<void> unsearchable(const fs::path& path) {
  const int error = errno;
  return system_failure(error, "Cannot search " + path.string());
}

Result<void> search(const HostWalk& walk, const HostEntry& directory, int depth);

Result<void> reach(const HostWalk& walk, HostEntry entry, int depth) {
  if (::statx(entry.parent, entry.name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
              STATX_BASIC_STATS | STATX_BTIME, &entry.status) < 0) {
    // What was deleted meanwhile, or is closed to this user, is closed to the sandbox too.
    return errno == ENOENT || errno == EACCES ? Result<void>{} : unsearchable(entry.above);
  }
  const bool is_directory = S_ISDIR(entry.status.stx_mode);
  if (is_directory && lies_within_any(entry.path(), walk.skipped)) {
    return {};
  }
  HUTCH_LET(enters, walk.visit(entry));
  return enters && is_directory ? search(walk, entry, depth) : Result<void>{};
}

Result<void> search(const HostWalk& walk, const HostEntry& directory, int depth) {
  if (walk.stop.stop_requested()) {
    return fail(Errc::cancelled,
                "The search of {} was cut short; mount it read-only, or mount a part of it",
                walk.top.string());
  }
  const fs::path path = directory.path();
  Fd fd{
      ::openat(directory.parent, directory.name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  if (!fd && errno != EACCES) {
    return errno == ENOENT ? Result<void>{} : unsearchable(path);
  }
  if (!fd || depth > max_walk_depth || ::faccessat(fd.get(), ".", X_OK, AT_EACCESS) < 0) {
    return walk.on_unsearched ? walk.on_unsearched(directory) : Result<void>{};
  }
  const std::unique_ptr<DIR, CloseDirectory> listing{::fdopendir(fd.get())};
  if (!listing) {
    return unsearchable(path);
  }
  const int here = fd.release();
  for (errno = 0; const auto* entry = ::readdir(listing.get()); errno = 0) {
    const std::string_view name = entry->d_name;
    if ((walk.with_symlinks || entry->d_type != DT_LNK) && name != "." && name != "..") {
      HUTCH_TRY(reach(walk, {.parent = here, .above = path, .name = entry->d_name}, depth + 1));
    }
  }
  return errno == 0 ? Result<void>{} : unsearchable(path);
}

}  // namespace

Result<void> walk_host_directory(const HostWalk& walk) {
  return reach(walk, {.parent = AT_FDCWD, .above = fs::path{}, .name = walk.top.c_str()}, 0);
}

}  // namespace hutch
