#pragma once

#include <coroutine>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include <hutch/messages/error.hpp>

// Coroutines for code that runs one piece at a time, as in an actor or on a server's loop. Nothing
// here takes a lock, so whatever resumes a coroutine must first get onto that actor or loop.

namespace hutch {

/// A value that a callback supplies later. One coroutine can wait for it.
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

struct TaskPromiseBase {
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
struct TaskPromise : TaskPromiseBase {
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() { return std::move(*value); }
  std::optional<T> value{};
};

template <>
struct TaskPromise<void> : TaskPromiseBase {
  void return_void() const {}
  void take() const {}
};

}  // namespace detail

/// An operation of several steps. It begins when called, so two tasks run side by side until they
/// are awaited. Dropping one ends it where it waits. It should take its parameters by value, unless
/// they outlive it, and be no lambda with captures.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::TaskPromise<T> {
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

}  // namespace hutch

// g++ 12 destroys an aggregate or a lambda twice if it is a temporary in a `co_await` expression,
// and a default argument such as `options = {}` is one. The two macros that wait therefore make the
// call in a statement of its own. Elsewhere, do so too, unless the call has no such temporary.

/// As `HUTCH_TRY`, in a coroutine.
#define HUTCH_CO_TRY(...)                                         \
  do {                                                            \
    if (auto hutch_tried = (__VA_ARGS__); !hutch_tried) {         \
      co_return ::hutch::Failure{std::move(hutch_tried.error())}; \
    }                                                             \
  } while (false)

/// As `HUTCH_LET`, in a coroutine.
#define HUTCH_CO_LET(name, ...)                                   \
  auto name##_result = (__VA_ARGS__);                             \
  if (!name##_result) {                                           \
    co_return ::hutch::Failure{std::move(name##_result.error())}; \
  }                                                               \
  auto& name = *name##_result /* NOLINT(bugprone-macro-parentheses): a declarator */

/// Waits for a `Pending` or a `Task` of a `Result`, and returns its error if it fails.
#define HUTCH_AWAIT(...)                          \
  do {                                            \
    auto hutch_call = (__VA_ARGS__);              \
    HUTCH_CO_TRY(co_await std::move(hutch_call)); \
  } while (false)

/// As `HUTCH_AWAIT`, and declares `name` as the value.
#define HUTCH_AWAIT_LET(name, ...)  \
  auto name##_call = (__VA_ARGS__); \
  HUTCH_CO_LET(name, co_await std::move(name##_call))
