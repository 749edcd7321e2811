#pragma once

#include <utility>

#include <hutch/messages/error.hpp>

// g++ 12 destroys an aggregate or a lambda twice if it is a temporary in a `co_await` expression,
// and a default argument such as `options = {}` is one. The two macros that wait therefore make the
// call in a statement of its own. Elsewhere, do so too, unless the call has no such temporary.

/// As `HUTCH_TRY`, in a coroutine.
#define HUTCH_CO_TRY(...)                                         \
  do {                                                            \
    if (auto hutch_tried = (__VA_ARGS__); !hutch_tried) {         \
      co_return ::hutch::Failure{std::move(hutch_tried.error())}; \
    }                                                             \
  } while (false)

/// As `HUTCH_LET`, in a coroutine.
#define HUTCH_CO_LET(name, ...)                                   \
  auto name##_result = (__VA_ARGS__);                             \
  if (!name##_result) {                                           \
    co_return ::hutch::Failure{std::move(name##_result.error())}; \
  }                                                               \
  auto& name = *name##_result /* NOLINT(bugprone-macro-parentheses): a declarator */

/// Waits for a `Pending` or a `Task` of a `Result`, and returns its error if it fails.
#define HUTCH_AWAIT(...)                          \
  do {                                            \
    auto hutch_call = (__VA_ARGS__);              \
    HUTCH_CO_TRY(co_await std::move(hutch_call)); \
  } while (false)

/// As `HUTCH_AWAIT`, and declares `name` as the value.
#define HUTCH_AWAIT_LET(name, ...)  \
  auto name##_call = (__VA_ARGS__); \
  HUTCH_CO_LET(name, co_await std::move(name##_call))
