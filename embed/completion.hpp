#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include <hutch/messages/error.hpp>

namespace hutch {

/// Runs a task somewhere of its choosing, such as in an event loop.
using Executor = std::function<void(std::function<void()>)>;

namespace detail {

class RuntimeLink;

/// What a call needs in order to finish. A thread that is holding up one of these may not block on
/// the call, because that would deadlock.
struct Needs {
  /// The uid of the sandbox whose queue the call goes through, if any.
  std::string queue_of{};
  bool callback_thread = false;
  /// Whether it waits for a process that an output callback may be slowing down.
  bool output_read = false;
  /// Cancels the request. It is called when a thread that may not block on the call tries to.
  std::function<void()> withdraw{};
};

/// The part of a `Pending` that does not depend on its type.
class Completion {
 public:
  Completion(std::shared_ptr<RuntimeLink> link, Needs needs)
      : link_(std::move(link)), needs_(std::move(needs)) {}

  const Needs& needs() const { return needs_; }
  bool ready() const;

  /// Fails if the result has been claimed before.
  Result<void> claim();

  /// As `claim`, and then blocks until the result is set. Also fails if blocking this thread would
  /// deadlock.
  Result<void> claim_and_wait();

  /// Runs `task` on the thread that completes the call, or here if that has happened.
  void when_ready(std::function<void()> task);

  Executor callback_executor() const;

 protected:
  void complete();

 private:
  std::shared_ptr<RuntimeLink> link_;
  Needs needs_;
  mutable std::mutex mutex_;
  std::condition_variable completed_;
  bool ready_ = false;
  bool claimed_ = false;
  std::function<void()> continuation_;
};

template <class T>
class Outcome : public Completion {
 public:
  using Completion::Completion;

  void set(Result<T> result) {
    result_.emplace(std::move(result));
    complete();
  }

  Result<T> take() { return std::move(*result_); }

 private:
  std::optional<Result<T>> result_;
};

}  // namespace detail
}  // namespace hutch
