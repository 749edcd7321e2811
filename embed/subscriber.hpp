#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <hutch/embed/call.hpp>
#include <hutch/embed/process.hpp>

namespace hutch::detail {

/// The caller's end of a subscription. Destroying it unsubscribes.
class Subscriber {
 public:
  Subscriber(TargetPtr target, Pid pid, Subscribed subscribed, std::shared_ptr<Canceller> canceller)
      : target(std::move(target)),
        pid(pid),
        subscribed(subscribed),
        canceller(std::move(canceller)) {}
  Subscriber(const Subscriber&) = delete;
  Subscriber& operator=(const Subscriber&) = delete;
  ~Subscriber() { notify(*target, request::Unsubscribe{subscribed.subscription}); }

  const TargetPtr target;
  const Pid pid;
  const Subscribed subscribed;
  /// Kills the command, if this is the caller that began it.
  const std::shared_ptr<Canceller> canceller;
};

/// The delivery of a background command's output to its callbacks, which `wait` waits for too.
class Delivery {
 public:
  void finish();

  /// Runs `task` on the thread that finishes the delivery, or here if that has happened.
  void when_finished(std::function<void()> task);

 private:
  std::mutex mutex_;
  bool finished_ = false;
  std::vector<std::function<void()>> waiting_;
};

/// Begins a command with a subscription that sets its pace.
Pending<Subscription> begin_subscribed(const TargetPtr& target, request::Spawn request,
                                       const CallOptions& options);

}  // namespace hutch::detail
