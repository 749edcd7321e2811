#pragma once

#include <linux/seccomp.h>

#include <chrono>

// A command's renames, under `WatchedCalls::renames`.

namespace hutch::guest {

bool is_rename(const seccomp_notif& call);

/// A quick look at whether the call may be about a directory from an overlay's layers, which are
/// all older than `started`. Any other rename can be left to the kernel.
bool may_rename_inherited(int listener, const seccomp_notif& call,
                          std::chrono::system_clock::time_point started);

/// Carries the call out. This takes the caller's root and identity, so it needs its own process.
void carry_out_rename(int listener, const seccomp_notif& call);

}  // namespace hutch::guest
