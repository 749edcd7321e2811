#pragma once

#include <chrono>
#include <ostream>
#include <thread>
#include <type_traits>
#include <utility>

#include <hutch/messages/error.hpp>
#include <support/catch.hpp>

namespace hutch {

inline std::ostream& operator<<(std::ostream& out, Errc code) {
  return out << to_string(code);
}

inline std::ostream& operator<<(std::ostream& out, const Error& error) {
  return out << error.code << ": " << error.message;
}

}  // namespace hutch

namespace hutch::test {

/// The value of a result that must have succeeded. Like all of Catch2, for the test's thread only.
template <class T>
T must(Result<T> result) {
  if (!result) {
    FAIL("Expected success, got " << result.error());
  }
  SUCCEED();
  if constexpr (!std::is_void_v<T>) {
    return std::move(*result);
  }
}

/// The error of a result that must have failed.
template <class T>
Error error_of(const Result<T>& result) {
  if (result) {
    FAIL("Expected an error, got success");
  }
  return result.error();
}

/// Polls until `condition` holds. The limit only keeps a broken test from hanging.
template <class Condition>
bool eventually(Condition condition, std::chrono::seconds limit = std::chrono::seconds{60}) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  }
  return true;
}

}  // namespace hutch::test
