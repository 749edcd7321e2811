#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hutch::monty {

/// A place in the source. Both count from 1, and columns count characters.
struct Position {
  std::uint32_t line = 0;
  std::uint32_t column = 0;

  bool operator==(const Position&) const = default;
};

struct StackFrame {
  Position start{};
  Position end{};
  /// Empty for a frame that is shown without one, as a syntax error's is.
  std::string_view function = "<module>";
  std::string_view source{};
  bool underline = true;

  bool operator==(const StackFrame&) const = default;
};

struct Exception {
  std::string_view type{};
  std::string_view message{};
  /// Outermost first.
  std::vector<StackFrame> frames{};
};

/// The exception as CPython prints it.
std::string traceback(const Exception& exception);

}  // namespace hutch::monty
