#pragma once

#include <cstddef>
#include <stop_token>

#include <hutch/providers/parts/mounts/host_paths.hpp>

namespace hutch {

/// The most places that are made read-only in one writable mount.
inline constexpr std::size_t max_setuid_places = 256;

struct SetuidScan {
  /// A file or a directory on the host, without symlinks.
  std::filesystem::path top{};
  /// Whose rights the sandbox has there.
  uid_t user = 0;
  /// Directories that the sandbox does not see.
  Paths skipped{};
  std::stop_token stop{};
};

/// The places to make read-only so that no setuid or setgid file gets new content: each such file
/// that the sandbox could write to, and each directory that is too deep or closed to be searched.
/// The kernel drops those bits on `write`, but not on a write through `mmap`.
Result<Paths> find_setuid_places(const SetuidScan& scan);

}  // namespace hutch
