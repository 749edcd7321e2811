#pragma once

#include <sys/stat.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <hutch/storage/owner.hpp>
#include <hutch/storage/tree_walk.hpp>

// The parts of an entry that copies and archives keep. Calls that return bool set errno.

namespace hutch::storage {

/// The attribute that hides the lower layers' entries of a directory.
inline constexpr const char* opaque_attribute = "user.overlay.opaque";

/// Whether an overlay's layer says that this directory hides those of lower layers.
bool is_opaque(const std::filesystem::path& directory);

/// Whether it is the device 0:0, by which an overlay's layer says that a file was deleted.
inline bool is_whiteout(const struct stat& status) {
  return S_ISCHR(status.st_mode) && status.st_rdev == 0;
}

/// A stretch of a file that is no hole.
struct Extent {
  off_t begin = 0;
  off_t end = 0;
};

/// An open file's first data at or after `offset`. It is empty, and at the file's end, if only a
/// hole follows.
Result<Extent> next_extent(const TreeEntry& file, off_t offset);

/// Hands an extent's bytes to `receive`, piece by piece.
Result<void> read_extent(const TreeEntry& file, Extent extent,
                         const std::function<Result<void>(std::string_view)>& receive);

Result<std::string> read_link(const TreeEntry& link);

/// The `user.*` attributes of an open entry, by name.
Result<Attributes> read_attributes(const TreeEntry& entry);

/// Sets a `user.*` attribute and ignores any other. Where the file system has no attributes, only
/// an overlay's mark is worth a failure.
bool write_attribute(int fd, const std::string& name, std::string_view value);

/// What a new entry is given once its content is complete.
struct Finish {
  std::optional<Owner> owner{};
  mode_t mode = 0;
  timespec accessed{.tv_sec = 0, .tv_nsec = UTIME_OMIT};
  timespec modified{.tv_sec = 0, .tv_nsec = UTIME_OMIT};
};

/// For an open file or directory.
bool apply(const Finish& finish, int fd);

/// For anything else, in a directory that nobody else can write to.
bool apply(const Finish& finish, int parent, const char* name);

}  // namespace hutch::storage
