#pragma once

#include <functional>
#include <utility>
#include <vector>

#include <hutch/embed/pending.hpp>
#include <hutch/frontends/http/loop.hpp>
#include <hutch/platform/task.hpp>

namespace hutch::http {

/// Lets coroutines wait for a change of state, which they then check for themselves.
class Signal {
 public:
  Later<bool> wait();

  /// Resumes those that wait, on the loop's next turn.
  void notify();

 private:
  std::vector<std::function<void(bool)>> waiters_;
};

Task<> sleep(Duration delay);

/// Runs `job`, which may block but must not throw, on a pool thread.
template <class T>
Later<T> off_loop(std::function<T()> job) {
  Later<T> later;
  post_blocking([job = std::move(job), set = later.setter(), executor = loop_executor()] {
    executor([set, value = job()]() mutable { set(std::move(value)); });
  });
  return later;
}

}  // namespace hutch::http

namespace hutch {

/// Lets a coroutine on a server's loop wait for any call of the library.
template <class T>
Later<Result<T>> operator co_await(Pending<T>&& pending) {
  Later<Result<T>> later;
  pending.then(http::loop_executor(), later.setter());
  return later;
}

}  // namespace hutch
