#pragma once

#include <functional>

namespace hutch {

/// Runs `work` in a child that shares this process's memory and descriptors, because a process with
/// threads cannot change its user namespace. `work` may make system calls only, and returns what
/// the last one did. That is returned here too, with its errno. No SIGCHLD is raised.
///
/// `inspect` runs after `work` has succeeded, while the child is still in /proc, and answers alike.
int run_in_child(const std::function<int()>& work, const std::function<int()>& inspect = {});

}  // namespace hutch
