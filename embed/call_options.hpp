#pragma once

#include <functional>
#include <stop_token>
#include <string_view>

namespace hutch {

struct CallOptions {
  /// Cancels the request, which then fails with `cancelled`.
  std::stop_token stop{};
  /// If false, a sandbox that is not running answers `not_ready` instead of starting or resuming.
  bool wake = true;
};

/// Receives a stream's bytes, exact and in order. The view lasts for the call. The command slows
/// down to its pace; if it throws, the command is killed and the call fails.
using OutputCallback = std::function<void(std::string_view)>;

struct ExecOptions {
  /// The output callbacks run one at a time: on the calling thread for a blocking `exec` or
  /// `follow`, and otherwise on the runtime's callback threads.
  OutputCallback on_stdout{};
  OutputCallback on_stderr{};
  /// Kills the command, which then ends as `killed`. One that has not begun gets `cancelled`.
  std::stop_token stop{};
  bool wake = true;
};

}  // namespace hutch
