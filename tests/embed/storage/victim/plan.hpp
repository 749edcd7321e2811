#pragma once

#include <cstddef>
#include <string>

#include <hutch/hutch.hpp>

namespace hutch::test {

/// What the victim can be told to do. Each is one argument: this letter, a session's letter, and
/// a number that is a file's value or a checkpoint's name.
enum class Deed : char {
  create = 'c',
  write = 'w',
  pause = 'p',
  snapshot = 's',
  forget = 'f',
  restore = 'r',
  destroy = 'd',
};

/// Content that takes many writes, so that half of it is told from the whole.
inline std::string content_for(const std::string& value) {
  std::string content;
  while (content.size() < std::size_t{400} << 10) {
    content += content + value + "\n";
  }
  return content;
}

inline RuntimeOptions crash_options(const std::filesystem::path& state, bool limited) {
  const Limits limits = limited ? Limits{.pids = 64} : Limits{};
  return {.sandbox = [limits](const SessionContext&) { return local_sandbox({.limits = limits}); },
          .state_directory = state};
}

}  // namespace hutch::test
