#pragma once

#include <coroutine>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include <hutch/embed/internals.hpp>
#include <hutch/embed/tools/arguments.hpp>
#include <hutch/embed/tools/tools.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/task.hpp>

// A function that takes a `Call` first, by value, and returns a `Pending` may be a coroutine. It
// can wait for any call of the library, holds no thread meanwhile, and goes on on a callback
// thread.
namespace hutch::tools {

class Ticker;

struct Call {
  Sandbox box;
  Arguments arguments{};
  ToolCallOptions options{};
  /// Null if nobody wants progress.
  std::shared_ptr<Ticker> ticker{};

  CallOptions until_stopped() const { return {.stop = options.stop}; }
};

/// The ticket that stands for `ToolCallOptions::id`, in every process alike. Never zero.
std::uint64_t ticket_for(std::string_view id);

/// A result that a call on this sandbox supplies later.
template <class T>
std::shared_ptr<detail::Outcome<T>> new_outcome(const Sandbox& box) {
  return std::make_shared<detail::Outcome<T>>(detail::link_of(box),
                                              detail::Needs{.callback_thread = true});
}

/// A call whose coroutine goes on on the thread that answers it, which saves a wake-up at each
/// wait. That may be the scheduler's, so it must do next to nothing.
struct InlineResume {
  const Call& call;
};

template <class T>
class Awaiter {
 public:
  Awaiter(Pending<T> pending, bool resumes_inline)
      : pending_(std::move(pending)), resumes_inline_(resumes_inline) {}

  bool await_ready() const { return pending_.ready(); }

  void await_suspend(std::coroutine_handle<> waiter) {
    // The coroutine, and this object with it, may be gone before `then` returns.
    auto pending = std::move(pending_);
    const auto resume = [this, waiter](Result<T> result) {
      result_.emplace(std::move(result));
      waiter.resume();
    };
    resumes_inline_ ? pending.then([](const auto& task) { task(); }, resume) : pending.then(resume);
  }

  Result<T> await_resume() { return result_ ? std::move(*result_) : pending_.get(); }

 private:
  Pending<T> pending_;
  bool resumes_inline_;
  std::optional<Result<T>> result_;
};

template <class T>
class Promise {
 public:
  template <class... Rest>
  explicit Promise(const Call& call, const Rest&... /*rest*/)
      : outcome_(new_outcome<T>(call.box)) {}

  template <class... Rest>
  explicit Promise(const InlineResume& resumes_inline, const Rest&... /*rest*/)
      : outcome_(new_outcome<T>(resumes_inline.call.box)), resumes_inline_(true) {}

  Pending<T> get_return_object() const { return Pending<T>{outcome_}; }
  std::suspend_never initial_suspend() const noexcept { return {}; }
  void return_value(Result<T> result) { result_ = std::move(result); }
  void unhandled_exception() { result_ = exception_failure("A tool"); }

  /// Answers only now, when the coroutine has let go of all that it held.
  std::suspend_never final_suspend() noexcept {
    outcome_->set(std::move(result_));
    return {};
  }

  template <class Other>
  Awaiter<Other> await_transform(Pending<Other>&& pending) const {
    return Awaiter<Other>{std::move(pending), resumes_inline_};
  }

 private:
  std::shared_ptr<detail::Outcome<T>> outcome_;
  bool resumes_inline_ = false;
  Result<T> result_;
};

}  // namespace hutch::tools

template <class T, class... Rest>
struct std::coroutine_traits<hutch::Pending<T>, hutch::tools::Call, Rest...> {
  using promise_type = hutch::tools::Promise<T>;
};

template <class T, class... Rest>
struct std::coroutine_traits<hutch::Pending<T>, hutch::tools::InlineResume, Rest...> {
  using promise_type = hutch::tools::Promise<T>;
};
