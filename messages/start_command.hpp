#pragma once

#include <chrono>
#include <string>

#include <hutch/messages/error.hpp>
#include <hutch/messages/time.hpp>

namespace hutch {

/// What a template runs at each start of a sandbox, before the start returns. Both commands are
/// text for `/bin/sh -c`, and either may be empty.
struct StartCommand {
  /// Runs as a background process.
  std::string command{};
  /// Is repeated until it exits 0.
  std::string ready{};
  /// How long that may take, after which the start fails.
  Duration ready_timeout = std::chrono::minutes{1};

  bool empty() const { return command.empty() && ready.empty(); }

  bool operator==(const StartCommand&) const = default;
};

/// Refuses a command that cannot be run, and a timeout that is not positive.
Result<void> validate(const StartCommand& start);

}  // namespace hutch
