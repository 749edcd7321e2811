#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

namespace hutch {

/// A value that one thread waits for and another gives. Share it, as the waiter may leave first.
template <class T>
class Awaited {
 public:
  void give(T value) {
    const std::scoped_lock lock{mutex_};
    value_ = std::move(value);
    given_.notify_all();
  }

  /// Nothing, if `stop` comes first.
  std::optional<T> wait(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    given_.wait(lock, stop, [&] { return value_.has_value(); });
    return value_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any given_;
  std::optional<T> value_;
};

}  // namespace hutch
