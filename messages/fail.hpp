#pragma once

#include <exception>
#include <string_view>
#include <type_traits>
#include <utility>

#include <fmt/core.h>

#include <hutch/messages/error.hpp>

/// Returns the error of a failed `Result` from the enclosing function.
#define HUTCH_TRY(expression)                                  \
  do {                                                         \
    if (auto hutch_tried = (expression); !hutch_tried) {       \
      return ::hutch::Failure{std::move(hutch_tried.error())}; \
    }                                                          \
  } while (false)

/// Declares `name` as the value of a `Result`, or returns its error from the enclosing function.
#define HUTCH_LET(name, expression)                            \
  auto name##_result = (expression);                           \
  if (!name##_result) {                                        \
    return ::hutch::Failure{std::move(name##_result.error())}; \
  }                                                            \
  auto& name = *name##_result /* NOLINT(bugprone-macro-parentheses): a declarator */

namespace hutch {

/// A failure with a formatted message.
template <class... Args>
Failure fail(Errc code, fmt::format_string<Args...> format, Args&&... args) {
  return Failure{Error{.code = code, .message = fmt::format(format, std::forward<Args>(args)...)}};
}

/// "`action`: the system's words for `number`", with the code that fits that errno.
Failure system_failure(int number, std::string_view action);

/// Whether another program's error message holds the system's words for a full disk or quota.
bool tells_of_full_disk(std::string_view message);

/// "`context`: the cause's message" under a new code, keeping the deepest cause's code.
Error caused_by(Errc code, std::string_view context, const Error& cause);

/// The exception in flight as an error: "`source` threw: what it says".
Failure exception_failure(std::string_view source);

/// Calls code that Hutch did not write, which returns a `Result`, and catches what it throws.
template <class Function>
std::invoke_result_t<Function> guarded(std::string_view source, Function&& function) {
  try {
    return std::forward<Function>(function)();
  } catch (...) {
    return exception_failure(source);
  }
}

}  // namespace hutch
