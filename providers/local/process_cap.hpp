#pragma once

#include <cstdint>

namespace hutch::local {

/// The processes and threads that one sandbox may have beyond `Limits::pids`, or without it. The
/// kernel counts them in the sandbox's user namespace, so this needs no cgroup.
inline constexpr std::uint64_t process_cap = 2048;

}  // namespace hutch::local
