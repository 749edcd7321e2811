#include <algorithm>

#include <fmt/core.h>

#include <hutch/providers/monty/traceback.hpp>

namespace hutch::monty {
namespace {

// As in CPython.
constexpr std::ptrdiff_t repeats_shown = 3;

std::string underline(const StackFrame& frame, std::size_t indent, std::size_t line_size) {
  // The columns come from the worker, so they must not size anything by themselves.
  const auto offset = [&](std::size_t column) {
    return std::min(column > indent ? column - indent - 1 : 0, line_size);
  };
  const auto from = offset(frame.start.column);
  const auto to = frame.end.line == frame.start.line ? offset(frame.end.column) : line_size;
  return std::string(4 + from, ' ') + std::string(to > from ? to - from : 1, '^') + '\n';
}

std::string describe(const StackFrame& frame) {
  auto text = fmt::format("  File \"<string>\", line {}{}{}\n", frame.start.line,
                          frame.function.empty() ? "" : ", in ", frame.function);
  auto line = frame.source.substr(0, frame.source.find_first_of("\r\n"));
  const auto indent = line.find_first_not_of(" \t");
  if (indent == std::string_view::npos) {
    return text;
  }
  line.remove_prefix(indent);
  text += fmt::format("    {}\n", line);
  return frame.underline ? text + underline(frame, indent, line.size()) : text;
}

}  // namespace

std::string traceback(const Exception& exception) {
  const auto& frames = exception.frames;
  std::string text = frames.empty() ? "" : "Traceback (most recent call last):\n";
  for (auto first = frames.begin(); first != frames.end();) {
    const auto next =
        std::find_if(first, frames.end(), [&](const StackFrame& frame) { return frame != *first; });
    const auto count = next - first;
    for (auto shown = std::min(count, repeats_shown); shown > 0; --shown) {
      text += describe(*first);
    }
    if (const auto hidden = count - repeats_shown; hidden > 0) {
      text += fmt::format("  [Previous line repeated {} more time{}]\n", hidden,
                          hidden == 1 ? "" : "s");
    }
    first = next;
  }
  return text + fmt::format("{}{}{}\n", exception.type, exception.message.empty() ? "" : ": ",
                            exception.message);
}

}  // namespace hutch::monty
