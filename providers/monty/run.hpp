#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include <hutch/providers/commands.hpp>

namespace hutch::monty {

/// One sandbox's part in the pool, from a start to the next stop. The pool's lock guards it.
struct Share {
  bool closed = false;
  /// Its runs that have a worker.
  std::size_t busy = 0;
  /// Its runs whose last event is still to come.
  std::size_t unfinished = 0;
};

/// One command, from the queue to its last event.
struct Run {
  /// From `encode_run`.
  std::string request{};
  std::shared_ptr<CommandEvents> events{};
  bool report_start = false;
  std::shared_ptr<Share> share{};

  std::atomic<bool> killed = false;
  /// Bytes of output that the command's reader has yet to take.
  std::atomic<std::size_t> untaken = 0;

  // The reactor's thread alone uses the rest.
  /// Whether a worker has answered. Until then none of the code has run, and another may take it.
  bool begun = false;
  bool retried = false;
  std::size_t refusals = 0;

  void print(OutputStream stream, std::string text) const {
    if (!text.empty()) {
      events->output(stream, Bytes{std::move(text)}, {});
    }
  }
};

}  // namespace hutch::monty
