#pragma once

#include <hutch/providers/parts/file_service/server/root.hpp>

namespace hutch::file_server {

/// `renameat2`, also for a directory that an overlay inherits from its layers, which the kernel
/// refuses with EXDEV. The kernel decides whether this process may; the work is then done with all
/// its permitted capabilities. It stays EXDEV between mounts, for a directory that holds a mount or
/// is very deep, and for a process that cannot act as root.
///
/// A twin of the directory is built from hard links and put in place, and only then is the old one
/// emptied. So at every moment, one of the two holds everything.
Outcome<void> rename_inherited(const Place& from, const Place& to, unsigned flags,
                               const KeepGoing& keep_going);

}  // namespace hutch::file_server
