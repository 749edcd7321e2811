#pragma once

#include <string>
#include <string_view>

#include "subject.hpp"

namespace hutch::test {

/// Waits until the process has printed `text`, and returns all that it has printed.
inline std::string await_output(const Process& process, std::string_view text) {
  std::string printed;
  const bool seen = eventually([&] {
    const auto output = process.read();
    printed = output ? output->out : output.error().message;
    return printed.find(text) != std::string::npos;
  });
  INFO("Waited for '" << text << "' and got: " << printed);
  REQUIRE(seen);
  return printed;
}

/// Whether the sandbox has a process with this id of the kernel's.
inline bool is_alive(const Sandbox& box, const std::string& pid) {
  return must(box.exec({.shell = "kill -0 $PID", .env = {{"PID", pid}}})).ok();
}

}  // namespace hutch::test
