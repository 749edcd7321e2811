#pragma once

#include <cstddef>
#include <cstdint>

#include <hutch/messages/sandbox.hpp>

namespace hutch {

/// What a request in the queue wants.
enum class Intent : std::uint8_t {
  start,
  use,  ///< Commands, files and ports.
  pause,
  stop,
  destroy,
  save,    ///< A snapshot or a fork: it needs an environment, but not a running one.
  adjust,  ///< Anything else that must not overlap a step.
};

/// A sandbox between steps.
struct Condition {
  Status status = Status::pending;
  bool destroy_failed = false;
  /// Whether an environment is known to have been made.
  bool created = false;
  /// Whether an earlier run of the program may have left it running, whatever the status says.
  bool inherited = false;
};

enum class Action : std::uint8_t {
  none,  ///< The request can be served as things are.
  start,
  resume,
  pause,
  stop,
  destroy,
  refuse_not_ready,
  refuse_destroyed,
  refuse_destroy_failed,
};

/// The lifecycle table: what must happen before a request can be served.
Action decide(const Condition& condition, Intent intent, bool wake);

/// How long a sandbox that has died `losses` times in a row waits before it starts again.
Duration restart_delay(std::size_t losses);

}  // namespace hutch
