#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

#include <hutch/platform/posix/fd.hpp>

// The system calls that mounts are made with. Each sets errno on failure.

namespace hutch::guest {

/// A detached copy of what is at `path` from `directory`, with the mounts beneath it. An empty path
/// is `directory` itself, and a symlink is not followed.
Fd copy_mounts(int directory, const char* path);

/// A detached, empty file system in memory.
Fd make_tmpfs(const char* mode);

/// Attaches a detached mount, with the `MOUNT_ATTR_` flags set all the way down.
bool attach_mounts(const Fd& tree, int directory, const char* path, std::uint64_t attributes);

/// Attaches a read-only file with this text. It needs the sandbox's /dev/shm.
bool attach_text(std::string_view text, int directory, const char* path);

/// Makes the current directory, which is a mount, the root, and lets go of the former one.
bool pivot_here();

/// Makes or replaces a small file, or writes a setting of the kernel's.
bool write_file(const char* path, std::string_view text);

/// A path to the very file that is open.
std::string path_to(const Fd& file);

}  // namespace hutch::guest
