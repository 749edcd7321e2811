#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <memory>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/mounts/setuid_scan.hpp>

namespace hutch {
namespace {

namespace fs = std::filesystem;

struct CloseDirectory {
  void operator()(DIR* directory) const { ::closedir(directory); }
};

class Scanner {
 public:
  explicit Scanner(const SetuidScan& scan) : scan_(scan) {}

  /// Looks at the entry `name` of `parent`, which is at `above` on the host.
  Result<void> visit(int parent, const fs::path& above, const char* name, int depth) {
    struct stat status {};
    if (::fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0) {
      // What was deleted meanwhile, or is closed to this user, is closed to the sandbox too.
      return errno == ENOENT || errno == EACCES ? Result<void>{} : unsearchable(above);
    }
    if (S_ISDIR(status.st_mode)) {
      return search(parent, above / name, name, status, depth);
    }
    const bool raises = S_ISREG(status.st_mode) && (status.st_mode & (S_ISUID | S_ISGID)) != 0;
    return raises && grants(status, S_IWGRP | S_IWOTH) ? note(above / name) : Result<void>{};
  }

  Paths found;

 private:
  /// An owner can give itself any right.
  bool grants(const struct stat& status, mode_t others_rights) const {
    return status.st_uid == scan_.user || (status.st_mode & others_rights) != 0;
  }

  static Result<void> unsearchable(const fs::path& path) {
    const int error = errno;
    return system_failure(error, "Cannot search " + path.string());
  }

  Result<void> note(fs::path path) {
    if (found.size() == max_setuid_places) {
      return fail(Errc::mount_failed,
                  "It holds more than {} setuid or setgid files or closed directories; mount it "
                  "read-only, or mount a part of it",
                  max_setuid_places);
    }
    found.push_back(std::move(path));
    return {};
  }

  Result<void> search(int parent, const fs::path& path, const char* name, const struct stat& status,
                      int depth) {
    if (scan_.stop.stop_requested()) {
      return fail(Errc::cancelled,
                  "The search of {} for setuid files was cut short; mount it read-only, or mount a "
                  "part of it",
                  scan_.top.string());
    }
    if (lies_within_any(path, scan_.skipped)) {
      return {};
    }
    Fd fd{::openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    if (!fd && errno != EACCES) {
      return errno == ENOENT ? Result<void>{} : unsearchable(path);
    }
    if (!fd || depth > max_setuid_depth || ::faccessat(fd.get(), ".", X_OK, AT_EACCESS) < 0) {
      return grants(status, S_IXGRP | S_IXOTH) ? note(path) : Result<void>{};
    }
    const std::unique_ptr<DIR, CloseDirectory> directory{::fdopendir(fd.get())};
    if (!directory) {
      return unsearchable(path);
    }
    const int here = fd.release();
    for (errno = 0; const auto* entry = ::readdir(directory.get()); errno = 0) {
      const std::string_view entry_name = entry->d_name;
      if (entry->d_type != DT_LNK && entry_name != "." && entry_name != "..") {
        HUTCH_TRY(visit(here, path, entry->d_name, depth + 1));
      }
    }
    return errno == 0 ? Result<void>{} : unsearchable(path);
  }

  const SetuidScan& scan_;
};

}  // namespace

Result<Paths> find_setuid_places(const SetuidScan& scan) {
  Scanner scanner{scan};
  HUTCH_TRY(scanner.visit(AT_FDCWD, {}, scan.top.c_str(), 0));
  return std::move(scanner.found);
}

}  // namespace hutch
