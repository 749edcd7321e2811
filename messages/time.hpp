#pragma once

#include <chrono>

namespace hutch {

/// A timeout or a limit on time.
using Duration = std::chrono::milliseconds;

/// A date and time, as shown to people and kept on disk.
using Time = std::chrono::system_clock::time_point;

/// A moment by which something must be done. It means nothing outside this process.
using Deadline = std::chrono::steady_clock::time_point;

/// The moment `delay` from now. A delay too long for the clock counts as a century.
inline Deadline deadline_after(Duration delay) {
  constexpr Duration century = std::chrono::years{100};
  return Deadline::clock::now() + (delay < century ? delay : century);
}

}  // namespace hutch
