#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include <hutch/messages/fail.hpp>

namespace hutch::x11 {

/// Runs one piece of work at a time. Unlike with a mutex, the wait can be called off.
class Turns {
 public:
  template <class Work>
  std::invoke_result_t<Work> take(const std::stop_token& stop, Work work) {
    std::unique_lock lock{mutex_};
    if (!freed_.wait(lock, stop, [this] { return !busy_; })) {
      return fail(Errc::cancelled, "The operation was cancelled");
    }
    busy_ = true;
    lock.unlock();
    auto result = guarded("The screen", work);
    lock.lock();
    busy_ = false;
    freed_.notify_all();
    return result;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any freed_;
  bool busy_ = false;
};

}  // namespace hutch::x11
