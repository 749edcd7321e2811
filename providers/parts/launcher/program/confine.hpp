#pragma once

#include <hutch/providers/parts/guest/program/confinement.hpp>
#include <hutch/storage/owner.hpp>

namespace hutch::guest {

/// Turns a child of the launcher, which is PID 1 in a new user namespace, into a sandbox as the
/// runtime's `Build` describes it. If a step fails, it tells the runtime and exits.
Confinement confine(Owner main_user, bool several_users);

}  // namespace hutch::guest
