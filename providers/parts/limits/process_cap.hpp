#pragma once

#include <cstdint>

namespace hutch {

/// The processes and threads that one sandbox may have where `Limits::pids` is not set, so that a
/// fork storm cannot fill the machine.
inline constexpr std::uint32_t process_cap = 2048;

}  // namespace hutch
