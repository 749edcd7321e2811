#pragma once

#include <sys/stat.h>

#include <hutch/platform/posix/fd.hpp>

// An ordinary user cannot read a file of their own whose mode forbids it, so a walk widens the mode
// while it needs to. Walks in one process share one table of widened modes, and each sees only the
// originals. These calls set errno on failure.

namespace hutch::storage {

struct EntryStatus : stat {
  bool mount_point = false;
};

/// `lstat`, with the mode that the entry has when no walk has widened it.
bool read_status(int parent, const char* name, EntryStatus& status);

/// Whether the entry is the caller's own, and yet its mode denies them some of `access`.
bool is_locked(const EntryStatus& status, mode_t access);

/// Adds `access` to the entry's mode for good.
bool unlock(int parent, const char* name, const EntryStatus& status, mode_t access);

/// Adds `access` to the entry's mode and opens it for reading. `restore_mode` must follow success.
Fd open_widened(int parent, const char* name, const EntryStatus& status, mode_t access);

/// Undoes one `open_widened`. The last call restores the mode, if `fd` is still open.
void restore_mode(int fd, const EntryStatus& status);

}  // namespace hutch::storage
