#pragma once

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/guest/program/oom_rank.hpp>

namespace hutch::guest {

/// The guest's main loop. It starts subreapers and services, and does what must not depend on a
/// subreaper: killing, pausing and freezing. `signals` is a signalfd for SIGCHLD and SIGHUP. It
/// returns when `control` ends.
void oversee(Fd control, Fd signals, OomRank oom_rank);

}  // namespace hutch::guest
