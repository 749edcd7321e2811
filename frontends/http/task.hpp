#pragma once

#include <coroutine>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <hutch/embed/await.hpp>
#include <hutch/embed/pending.hpp>
#include <hutch/frontends/http/loop.hpp>
#include <hutch/messages/error.hpp>

namespace hutch::http {

/// A value that a callback on the loop supplies later. One coroutine can wait for it.
template <class T>
class [[nodiscard]] Later {
 public:
  Later() = default;
  Later(Later&&) noexcept = default;
  ~Later() {
    if (state_) {
      state_->waiter = nullptr;
    }
  }

  /// The callback. It resumes the waiter at once, if there still is one.
  std::function<void(T)> setter() const {
    return [state = state_](T value) {
      state->value.emplace(std::move(value));
      if (const auto waiter = std::exchange(state->waiter, nullptr)) {
        waiter.resume();
      }
    };
  }

  bool await_ready() const { return state_->value.has_value(); }
  void await_suspend(std::coroutine_handle<> waiter) { state_->waiter = waiter; }
  T await_resume() { return std::move(*state_->value); }

 private:
  struct State {
    std::optional<T> value{};
    std::coroutine_handle<> waiter{};
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

namespace detail {

struct PromiseBase {
  struct ResumeWaiter {
    std::coroutine_handle<> waiter;
    bool await_ready() const noexcept { return false; }
    std::coroutine_handle<> await_suspend(std::coroutine_handle<> /*finished*/) const noexcept {
      return waiter;
    }
    void await_resume() const noexcept {}
  };

  std::suspend_never initial_suspend() const noexcept { return {}; }
  ResumeWaiter final_suspend() const noexcept { return {waiter}; }
  void unhandled_exception() { exception = std::current_exception(); }

  std::coroutine_handle<> waiter = std::noop_coroutine();
  std::exception_ptr exception{};
};

template <class T>
struct Promise : PromiseBase {
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() { return std::move(*value); }
  std::optional<T> value{};
};

template <>
struct Promise<void> : PromiseBase {
  void return_void() const {}
  void take() const {}
};

}  // namespace detail

/// A coroutine on the loop. It begins when called, so two tasks run side by side until they are
/// awaited. Dropping one ends it where it waits. It should take its parameters by value, unless
/// they outlive it, and be no lambda with captures.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::Promise<T> {
    Task get_return_object() { return Task{Handle::from_promise(*this)}; }
  };

  Task() = default;
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) {
      handle_.destroy();
    }
  }

  bool done() const { return !handle_ || handle_.done(); }

  bool await_ready() const { return done(); }
  void await_suspend(std::coroutine_handle<> waiter) { handle_.promise().waiter = waiter; }
  T await_resume() {
    if (handle_.promise().exception) {
      std::rethrow_exception(handle_.promise().exception);
    }
    return handle_.promise().take();
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}
  Handle handle_{};
};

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
http::Later<Result<T>> operator co_await(Pending<T>&& pending) {
  http::Later<Result<T>> later;
  pending.then(http::loop_executor(), later.setter());
  return later;
}

}  // namespace hutch
