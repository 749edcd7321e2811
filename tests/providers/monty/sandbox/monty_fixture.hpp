#pragma once

#include <string>
#include <utility>

#include <hutch/embed/runtime.hpp>
#include <hutch/providers/monty/monty.hpp>
#include <support/checks.hpp>

namespace hutch::test {

/// A runtime of Monty sandboxes, and one of them.
struct Monty {
  explicit Monty(const MontyOptions& options = {})
      : runtime{{.sandbox = [options](const SessionContext&) { return monty_sandbox(options); }}} {}

  ExecResult run(std::string source) const { return must(box.exec({.shell = std::move(source)})); }

  /// What source prints. It must succeed.
  std::string output_of(std::string source) const {
    const auto result = run(std::move(source));
    INFO(result.err);
    REQUIRE(result.ok());
    return result.out;
  }

  /// Starts a loop that never ends, and waits until a worker runs it.
  static Subscription spin(const Sandbox& sandbox) {
    auto loop = must(
        sandbox.stream({.shell = "print('up')\nwhile True: pass", .timeout = Duration::zero()}));
    REQUIRE_FALSE(must(loop.next()).chunks.empty());
    return loop;
  }

  Runtime runtime;
  Sandbox box = must(runtime.sandbox("python"));
};

}  // namespace hutch::test
