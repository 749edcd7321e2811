#pragma once

#include <cstdlib>

#include <catch2/catch.hpp>

#include <hutch/messages/error.hpp>

namespace hutch::test {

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
