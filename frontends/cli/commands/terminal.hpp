#pragma once

#include <termios.h>

#include <functional>
#include <optional>
#include <thread>

#include <hutch/messages/command.hpp>

namespace hutch::cli {

/// The size of the terminal on stdin, if it is one.
std::optional<TerminalSize> terminal_size();

/// While it lives, the terminal on stdin passes every key on as it is typed, and `resized` is
/// called, on a thread of its own, with each new size.
class RawTerminal {
 public:
  explicit RawTerminal(std::function<void(TerminalSize)> resized);
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();

 private:
  termios before_{};
  std::jthread watcher_;
};

}  // namespace hutch::cli
