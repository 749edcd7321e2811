#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

#include <hutch/platform/channel.hpp>

// The one way for a thread that may block to wait for a callback.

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

  /// Takes the value. Nothing, if `stop` comes first.
  std::optional<T> wait(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    given_.wait(lock, stop, [&] { return value_.has_value(); });
    return std::exchange(value_, std::nullopt);
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any given_;
  std::optional<T> value_;
};

/// Calls `begin` with a `Done<T>`, and blocks until that is called. Nothing, if `stop` comes first.
template <class T, class Begin>
std::optional<Result<T>> block_on(Begin begin, const std::stop_token& stop) {
  const auto answer = std::make_shared<Awaited<Result<T>>>();
  begin(Done<T>{[answer](Result<T> result) { answer->give(std::move(result)); }});
  return answer->wait(stop);
}

/// As above, for a call that is sure to be answered.
template <class T, class Begin>
Result<T> block_on(Begin begin) {
  return *block_on<T>(std::move(begin), {});
}

/// As above, for a call on `channel`. `stop` closes the channel, which then answers the call.
template <class T, class Begin>
Result<T> block_on(Channel& channel, Begin begin, const std::stop_token& stop) {
  const std::stop_callback on_stop{stop, [&channel] { channel.close(); }};
  return block_on<T>(std::move(begin));
}

}  // namespace hutch
