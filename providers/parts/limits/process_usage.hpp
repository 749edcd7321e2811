#pragma once

#include <sys/types.h>

#include <hutch/messages/workspace.hpp>

namespace hutch {

/// Sums up the processes in the /proc of the sandbox whose guest is `guest`, which needs no cgroup.
/// Memory is resident bytes, so pages that processes share count more than once. The guest's own
/// processes count towards processor time only. Everything is absent if the sandbox is gone.
Usage measure_processes(pid_t guest);

}  // namespace hutch
