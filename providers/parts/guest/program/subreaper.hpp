#pragma once

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/guest/program/command.hpp>

namespace hutch::guest {

/// The life of a child of `guest` that runs commands, one at a time, and adopts their orphans.
/// `signals` is a signalfd for SIGCHLD and SIGHUP. It returns only once it has no descendants.
void run_subreaper(Fd socket, int signals, pid_t guest, const CommandSettings& settings);

}  // namespace hutch::guest
