#pragma once

#include <sys/types.h>

#include <cstddef>
#include <ctime>
#include <string>

#include <hutch/storage/entry_content.hpp>

namespace hutch::storage {

/// The longest path in an archive.
inline constexpr std::size_t max_archive_path_bytes = std::size_t{64} << 10;

/// The header of one member of a tar archive.
struct TarEntry {
  std::string path{};
  /// The type and the permissions.
  mode_t mode = 0;
  dev_t device = 0;
  off_t size = 0;
  timespec modified{};
  std::string symlink_target{};
  /// The earlier member that this one is another name for.
  std::string hard_link_target{};
  Attributes attributes{};
};

}  // namespace hutch::storage
