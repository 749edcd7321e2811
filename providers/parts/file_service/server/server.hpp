#pragma once

#include <hutch/providers/parts/fence_page.hpp>

namespace hutch::file_server {

/// Answers file requests on a blocking stream socket until its peer closes it, and returns an exit
/// code. Run it in a process of its own: it uses that process's root, identity and limits, and
/// sets its umask. It needs only libc and libstdc++, and has threads only during a search.
///
/// A signal that can be blocked never interrupts the replacing of a file. So send SIGTERM, and
/// wait a moment, before SIGKILL.
///
/// While `fence` has passed, it refuses every change.
int serve(int socket, const FencePage* fence = nullptr);

}  // namespace hutch::file_server
