#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cstdio>

#include <hutch/messages/session.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/trash.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch::storage {
namespace {

constexpr std::size_t max_waiting_trees = 64;

/// Whether the caller's next step may need the room that a tree takes.
bool is_short_of_room(const std::filesystem::path& path) {
  constexpr std::uint64_t ample_bytes = std::uint64_t{4} << 30;
  constexpr std::uint64_t ample_inodes = 1 << 16;
  struct statvfs disk {};
  return ::statvfs(path.c_str(), &disk) != 0 || disk.f_bavail * disk.f_frsize < ample_bytes ||
         disk.f_favail < std::min<std::uint64_t>(ample_inodes, disk.f_files);
}

}  // namespace

Trash::Trash(std::filesystem::path folder) : folder_(std::move(folder)) {
  // This removes anything but a directory, so that no symlink leads the listing elsewhere.
  ::unlink(folder_.c_str());
  const bool urgent = is_short_of_room(folder_);
  for (const auto& name : list_directory(folder_).value_or(std::vector<std::string>{})) {
    if (urgent) {
      std::ignore = remove_tree(folder_ / name);
    } else {
      delete_later(folder_ / name);
    }
  }
}

Result<void> Trash::discard(const std::filesystem::path& path) {
  auto place = folder_ / make_uid();
  const auto move = [&] { return std::rename(path.c_str(), place.c_str()) == 0; };
  const auto make_folder = [&] { return ::mkdir(folder_.c_str(), 0700) == 0 || errno == EEXIST; };
  if (!move() && !(errno == ENOENT && make_folder() && move())) {
    return path_failure("remove", path);
  }
  if (waiting_ >= max_waiting_trees || is_short_of_room(folder_)) {
    std::ignore = remove_tree(place);
  } else {
    delete_later(std::move(place));
  }
  return {};
}

void Trash::delete_later(std::filesystem::path path) {
  ++waiting_;
  deleter_.post([this, path = std::move(path)] {
    // What cannot be removed now is in nobody's way, and the next runtime tries again.
    std::ignore = remove_tree(path);
    --waiting_;
  });
}

}  // namespace hutch::storage
