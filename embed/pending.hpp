#pragma once

#include <functional>
#include <memory>
#include <utility>

#include <hutch/embed/completion.hpp>
#include <hutch/messages/error.hpp>

namespace hutch {

/// A call under way, as returned by every `_async` function. Take its result once, with `get` or
/// `then`. Dropping it lets the call go on unobserved.
template <class T>
class Pending {
 public:
  using Callback = std::function<void(Result<T>)>;

  explicit Pending(std::shared_ptr<detail::Outcome<T>> outcome) : outcome_(std::move(outcome)) {}
  Pending(Pending&&) noexcept = default;
  Pending& operator=(Pending&&) noexcept = default;

  /// Whether `get` would return at once.
  bool ready() const { return outcome_->ready(); }

  /// Waits for the result.
  Result<T> get() {
    if (auto claimed = outcome_->claim_and_wait(); !claimed) {
      return Failure{std::move(claimed.error())};
    }
    return outcome_->take();
  }

  /// Calls `callback` with the result, on one of the runtime's callback threads.
  void then(Callback callback) { then(outcome_->callback_executor(), std::move(callback)); }

  /// Hands that call to `executor` instead, to have it run in an event loop of your own. The
  /// executor is called on any thread and must not block.
  void then(Executor executor, Callback callback) {
    if (auto claimed = outcome_->claim(); !claimed) {
      executor([callback, error = claimed.error()] { callback(Failure{error}); });
      return;
    }
    outcome_->when_ready(
        [outcome = outcome_, executor = std::move(executor), callback = std::move(callback)] {
          executor([outcome, callback] { callback(outcome->take()); });
        });
  }

 private:
  friend const detail::Needs& needs_of(const Pending& call) { return call.outcome_->needs(); }

  std::shared_ptr<detail::Outcome<T>> outcome_;
};

}  // namespace hutch
