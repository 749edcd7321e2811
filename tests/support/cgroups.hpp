#pragma once

#include <cstdlib>
#include <tuple>

#include <hutch/providers/limits/delegation.hpp>
#include <support/catch.hpp>

namespace hutch::test {

/// On cgroup v2, moves the test program to a delegated group as the command would. If that fails,
/// `lacks_cgroups` says so.
inline void ask_for_cgroups() {
  std::ignore = enter_delegated_group({.memory = 64 << 20, .pids = 64, .cpus = 1});
}

/// Whether a test must be skipped because this user cannot make cgroups, which `attempt` shows.
/// In CI that is a failure instead.
template <class T>
bool lacks_cgroups(const Result<T>& attempt) {
  if (attempt || attempt.error().code != Errc::isolation_unavailable) {
    return false;
  }
  if (std::getenv("CI") != nullptr) {
    FAIL(attempt.error().message);
  }
  WARN("Skipped: " << attempt.error().message);
  return true;
}

}  // namespace hutch::test
