#pragma once

#include <hutch/providers/parts/guest/program/confinement.hpp>

namespace hutch::guest {

/// The launcher's life: it forks a sandbox for each request on the control socket, and exits when
/// that closes. It returns only in such a child, confined, and with its own socket in that place.
Confinement run_launcher();

}  // namespace hutch::guest
