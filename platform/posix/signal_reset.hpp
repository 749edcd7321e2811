#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>

namespace hutch {

/// Gives every signal its default action, also the two that glibc keeps to itself, which its
/// `posix_spawn` leaves ignored. It makes only system calls, so a new child may call it.
inline void reset_signal_actions() {
  const std::array<std::uint64_t, 4> default_action{};
  for (int number = 1; number < NSIG; ++number) {
    ::syscall(SYS_rt_sigaction, number, default_action.data(), nullptr, sizeof(std::uint64_t));
  }
}

}  // namespace hutch
