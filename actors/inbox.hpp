#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <unordered_set>
#include <utility>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/channel.hpp>
#include <hutch/platform/mailbox_handle.hpp>
#include <hutch/platform/posix/reactor.hpp>
#include <hutch/platform/task.hpp>

namespace hutch {

/// A `Done` for work that nobody waits for.
inline void ignore_result(const Result<void>& /*result*/) {}

/// Wraps `done` so that it is called exactly once: if the last copy is dropped unused, as with a
/// message to an actor that has ended, it gets `cancelled` with the literal `message`.
template <class T>
Done<T> cancel_if_dropped(Done<T> done, const char* message) {
  const auto drop = [message](Done<T>* last) {
    const std::unique_ptr<Done<T>> unused{last};
    if (*unused) {
      (*unused)(Failure{Error{Errc::cancelled, message}});
    }
  };
  const std::shared_ptr<Done<T>> shared{new Done<T>{std::move(done)}, drop};
  return [shared](Result<T> result) {
    if (*shared) {
      std::exchange(*shared, {})(std::move(result));
    }
  };
}

/// A task that the actor runs at a set time. Once this is dropped, it never runs.
class Alarm {
 public:
  /// Whether it is still to ring.
  bool is_set() const { return task_ && *task_; }

 private:
  friend class Inbox;
  std::shared_ptr<MailboxHandle::Job> task_;
  Reactor::Timer timer_;
};

/// Turns what happens on other threads into an actor's messages. Only the actor uses this object.
/// Continuations stay with it, so they may hold its state and its replies, and end when it does.
class Inbox {
 public:
  Inbox(MailboxHandle::Sender sender, Reactor& reactor)
      : mailbox_(std::make_shared<MailboxHandle>(std::move(sender))), reactor_(reactor) {}
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox() { mailbox_->close(); }

  const std::shared_ptr<MailboxHandle>& mailbox() const { return mailbox_; }

  [[nodiscard]] Alarm at(Deadline due, MailboxHandle::Job task) {
    Alarm alarm;
    alarm.task_ = std::make_shared<MailboxHandle::Job>(std::move(task));
    alarm.timer_ = reactor_.at(due, [mailbox = mailbox_, task = std::weak_ptr{alarm.task_}] {
      mailbox->post([task] {
        if (const auto alive = task.lock()) {
          std::exchange(*alive, {})();
        }
      });
    });
    return alarm;
  }

  [[nodiscard]] Alarm after(Duration delay, MailboxHandle::Job task) {
    return at(deadline_after(delay), std::move(task));
  }

  /// A callback for any thread, whose result the actor passes to `then`. If the callback is
  /// dropped unused, `then` gets an error.
  template <class T>
  Done<T> expect(Done<T> then) {
    const auto held = std::make_shared<Done<T>>();
    *held = [this, self = std::weak_ptr{held}, then = std::move(then)](Result<T> result) {
      held_.erase(self.lock());
      then(std::move(result));
    };
    held_.insert(held);
    return relay<T>(held);
  }

  /// As `expect`, for one of the actor's coroutines: calls `begin` with the callback.
  template <class T, class Begin>
  Later<Result<T>> wait_for(Begin begin) {
    Later<Result<T>> later;
    begin(expect<T>(later.setter()));
    return later;
  }

  /// As `expect`, for a continuation that the caller keeps, and calls off by dropping it.
  template <class T>
  Done<T> relay(const std::shared_ptr<Done<T>>& then) {
    return [sender = std::make_shared<ResultSender<T>>(mailbox_, then)](Result<T> result) {
      sender->send(std::move(result));
    };
  }

 private:
  template <class T>
  class ResultSender {
   public:
    ResultSender(std::shared_ptr<MailboxHandle> mailbox, std::weak_ptr<Done<T>> then)
        : mailbox_(std::move(mailbox)), then_(std::move(then)) {}
    ~ResultSender() {
      if (!sent_) {
        send(fail(Errc::sandbox_lost, "The sandbox went away before it could answer"));
      }
    }

    void send(Result<T> result) {
      if (sent_.exchange(true)) {
        return;
      }
      mailbox_->post([then = then_, result = std::move(result)]() mutable {
        if (const auto alive = then.lock()) {
          (*alive)(std::move(result));
        }
      });
    }

   private:
    std::shared_ptr<MailboxHandle> mailbox_;
    std::weak_ptr<Done<T>> then_;
    std::atomic<bool> sent_ = false;
  };

  std::shared_ptr<MailboxHandle> mailbox_;
  Reactor& reactor_;
  std::unordered_set<std::shared_ptr<void>> held_;
};

}  // namespace hutch
