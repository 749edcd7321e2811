#pragma once

#include <linux/seccomp.h>

#include <hutch/providers/parts/guest/program/confinement.hpp>

namespace hutch::guest {

/// Carries out a command's `chmod`, `chown` or `open`, so that no file in a host mount gets a
/// setuid or setgid bit or another owner. Letting the call go on after a check would not do, as the
/// command can change what its arguments mean in between. This takes the caller's root and
/// identity, so it needs a process of its own.
void carry_out(int listener, const seccomp_notif& call, const Confinement& confinement);

}  // namespace hutch::guest
