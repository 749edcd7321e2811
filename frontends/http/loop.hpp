#pragma once

#include <functional>
#include <memory>

#include <hutch/embed/completion.hpp>
#include <hutch/messages/time.hpp>

// A server has one thread, its loop, which runs every handler. So handlers share state without
// locks, and must not block. All that is declared here is for that thread alone.

namespace hutch::http {

/// Runs tasks on the calling loop. It can be called from any thread, and does nothing once the
/// server is gone.
const Executor& loop_executor();

/// Runs `job` on a pool thread. The server outlives it.
void post_blocking(std::function<void()> job);

/// Calls a function once, after a delay, unless it is dropped first.
class Timer {
 public:
  Timer() = default;
  Timer(Duration delay, std::function<void()> function);
  Timer(Timer&&) noexcept = default;
  Timer& operator=(Timer&&) noexcept = default;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace hutch::http
