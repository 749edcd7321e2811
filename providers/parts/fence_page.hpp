#pragma once

#include <atomic>
#include <chrono>
#include <ctime>

namespace hutch {

/// A time on `CLOCK_BOOTTIME`, which goes on while the machine is suspended.
using BootTime = std::chrono::nanoseconds;

inline BootTime boot_time() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds{now.tv_sec} + BootTime{now.tv_nsec};
}

/// The memory that a node writes and all its guests read.
struct FencePage {
  static_assert(std::atomic<BootTime>::is_always_lock_free);
  std::atomic<BootTime> deadline{};

  bool has_passed() const { return deadline.load() <= boot_time(); }
};

}  // namespace hutch
