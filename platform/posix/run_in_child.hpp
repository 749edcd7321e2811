#pragma once

#include <sys/types.h>

#include <functional>

namespace hutch {

/// Runs `work` in a child that shares this process's memory and descriptors, because a process with
/// threads cannot change its user namespace. The calling thread waits, and lends the child its
/// thread-local variables. `work` must start no thread and throw nothing. It returns a number or -1
/// as a system call does, which is returned here too, with its errno. No SIGCHLD is raised.
///
/// `inspect` runs after `work` has succeeded, while the child is still in /proc, and answers alike.
int run_in_child(const std::function<int()>& work, const std::function<int(pid_t)>& inspect = {});

}  // namespace hutch
