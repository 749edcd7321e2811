#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_set>
#include <utility>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/channel.hpp>
#include <hutch/platform/posix/reactor.hpp>

namespace hutch {

/// A `Done` for work that nobody waits for.
inline void ignore_result(const Result<void>& /*result*/) {}

/// The way into an actor's mailbox for other threads. It may outlive the actor and its system.
class Slot {
 public:
  using Task = std::function<void()>;
  using Sender = std::function<void(Task)>;

  explicit Slot(Sender sender) : sender_(std::move(sender)) {}

  /// Has the actor run `task` in its turn, unless it has ended.
  void post(Task task);
  void close();

 private:
  // It guards no actor's state, only that nothing is sent into a system that is gone. It is
  // recursive because sending may drop the actor's last reference, which closes the slot.
  std::recursive_mutex mutex_;
  bool open_ = true;
  Sender sender_;
};

/// A task that the actor runs at a set time. Once this is dropped, it never runs.
class Alarm {
 public:
  /// Whether it is still to ring.
  bool is_set() const { return task_ && *task_; }

 private:
  friend class Inbox;
  std::shared_ptr<Slot::Task> task_;
  Reactor::Timer timer_;
};

/// Turns what happens on other threads into an actor's messages. Only the actor uses this object.
/// Continuations stay with it, so they may hold its state and its replies, and end when it does.
class Inbox {
 public:
  Inbox(Slot::Sender sender, Reactor& reactor)
      : slot_(std::make_shared<Slot>(std::move(sender))), reactor_(reactor) {}
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox() { slot_->close(); }

  const std::shared_ptr<Slot>& slot() const { return slot_; }

  [[nodiscard]] Alarm at(Deadline due, Slot::Task task);
  [[nodiscard]] Alarm after(Duration delay, Slot::Task task);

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

  /// As `expect`, for a continuation that the caller keeps, and calls off by dropping it.
  template <class T>
  Done<T> relay(const std::shared_ptr<Done<T>>& then) {
    return [courier = std::make_shared<Courier<T>>(slot_, then)](Result<T> result) {
      courier->send(std::move(result));
    };
  }

 private:
  template <class T>
  class Courier {
   public:
    Courier(std::shared_ptr<Slot> slot, std::weak_ptr<Done<T>> then)
        : slot_(std::move(slot)), then_(std::move(then)) {}
    ~Courier() {
      if (!sent_) {
        send(fail(Errc::sandbox_lost, "The sandbox went away before it could answer"));
      }
    }

    void send(Result<T> result) {
      if (sent_.exchange(true)) {
        return;
      }
      slot_->post([then = then_, result = std::move(result)]() mutable {
        if (const auto alive = then.lock()) {
          (*alive)(std::move(result));
        }
      });
    }

   private:
    std::shared_ptr<Slot> slot_;
    std::weak_ptr<Done<T>> then_;
    std::atomic<bool> sent_ = false;
  };

  std::shared_ptr<Slot> slot_;
  Reactor& reactor_;
  std::unordered_set<std::shared_ptr<void>> held_;
};

}  // namespace hutch
