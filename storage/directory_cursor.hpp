#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>

namespace hutch::storage {

/// What tells one file from every other.
using FileId = std::pair<dev_t, ino_t>;

inline FileId file_id(const struct stat& status) {
  return {status.st_dev, status.st_ino};
}

/// Opens a directory for reading, unless `name` is a symlink. Sets errno on failure.
Fd open_directory(int parent, const char* name);

/// A short path to an open file, or to `name` in an open directory, however deep that lies.
std::string descriptor_path(int fd, std::string_view name = {});

/// A place in a tree of any depth. Only the innermost few directories stay open.
class DirectoryCursor {
 public:
  /// The innermost directory, or `AT_FDCWD` before the first `descend`.
  int fd() const;

  void descend(Fd directory);

  /// Steps out of the innermost directory and returns it. Fails if it has been moved elsewhere
  /// and its parent is no longer open.
  Result<Fd> ascend();

 private:
  static constexpr std::size_t open_levels = 8;

  struct Level {
    Fd fd{};
    /// Set once `fd` has been closed.
    FileId id{};
  };

  std::vector<Level> levels_;
};

}  // namespace hutch::storage
