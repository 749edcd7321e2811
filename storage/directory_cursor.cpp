#include <fcntl.h>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/directory_cursor.hpp>

namespace hutch::storage {

Fd open_directory(int parent, const char* name) {
  return Fd{::openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
}

std::string descriptor_path(int fd, std::string_view name) {
  return fmt::format("/proc/self/fd/{}{}{}", fd, name.empty() ? "" : "/", name);
}

int DirectoryCursor::fd() const {
  return levels_.empty() ? AT_FDCWD : levels_.back().fd.get();
}

void DirectoryCursor::descend(Fd directory) {
  levels_.push_back({.fd = std::move(directory)});
  if (levels_.size() <= open_levels) {
    return;
  }
  Level& outer = levels_[levels_.size() - open_levels - 1];
  struct stat status {};
  if (outer.fd && ::fstat(outer.fd.get(), &status) == 0) {
    outer.id = file_id(status);
    outer.fd.reset();
  }
}

Result<Fd> DirectoryCursor::ascend() {
  if (levels_.size() > 1 && !levels_[levels_.size() - 2].fd) {
    Level& outer = levels_[levels_.size() - 2];
    Fd parent = open_directory(fd(), "..");
    struct stat status {};
    if (!parent || ::fstat(parent.get(), &status) != 0) {
      return system_failure(errno, "Cannot return from a nested directory");
    }
    // Without this check, moving a directory upwards would walk the cursor out of the tree.
    if (file_id(status) != outer.id) {
      return fail(Errc::not_found, "A directory was moved while it was being read");
    }
    outer.fd = std::move(parent);
  }
  Fd left = std::move(levels_.back().fd);
  levels_.pop_back();
  return left;
}

}  // namespace hutch::storage
