#pragma once

#include <functional>
#include <mutex>
#include <utility>

namespace hutch {

/// How other threads hand work to an actor or an event loop. It may outlive either.
class MailboxHandle {
 public:
  using Job = std::function<void()>;
  using Sender = std::function<void(Job)>;

  explicit MailboxHandle(Sender sender) : sender_(std::move(sender)) {}

  /// Has the owner run `job` in its turn. Returns false, and drops the job, once it is closed.
  bool post(Job job) {
    const std::scoped_lock lock{mutex_};
    if (!open_) {
      return false;
    }
    sender_(std::move(job));
    return true;
  }

  /// The owner calls this before it ends. Once it returns, the sender is not used again.
  void close() {
    const std::scoped_lock lock{mutex_};
    open_ = false;
  }

 private:
  // It is recursive because sending may drop an actor's last reference, which closes the handle.
  std::recursive_mutex mutex_;
  bool open_ = true;
  Sender sender_;
};

}  // namespace hutch
