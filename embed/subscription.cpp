#include <hutch/embed/subscriber.hpp>

namespace hutch {
namespace {

/// Feeds one subscription to its callbacks. If one throws, the command is killed and the rest of
/// its output dropped.
class Follower {
 public:
  Follower(Subscription subscription, ExecOptions options)
      : subscription_(std::move(subscription)),
        options_(std::move(options)),
        on_stop_(options_.stop, [this] { subscription_.cancel(); }) {}

  const Subscription& subscription() const { return subscription_; }

  /// The call's result, if this batch is the last.
  std::optional<Result<ExecResult>> take(Result<OutputBatch> batch) {
    if (!batch) {
      return Failure{std::move(batch.error())};
    }
    if (delivered_) {
      delivered_ = guarded("An output callback", [&] { return deliver(batch->chunks); });
      if (!delivered_) {
        subscription_.cancel();
      }
    }
    if (!batch->result) {
      return std::nullopt;
    }
    return delivered_.map([&] { return std::move(*batch->result); });
  }

 private:
  Result<void> deliver(const std::vector<OutputChunk>& chunks) const {
    const detail::CallbackScope scope{{.output = true}};
    for (const auto& chunk : chunks) {
      const auto& callback =
          chunk.stream == OutputStream::out ? options_.on_stdout : options_.on_stderr;
      if (callback) {
        callback(chunk.data.view());
      }
    }
    return {};
  }

  Subscription subscription_;
  ExecOptions options_;
  std::stop_callback<std::function<void()>> on_stop_;
  Result<void> delivered_;
};

void follow_on(const std::shared_ptr<Follower>& follower,
               const std::shared_ptr<detail::Outcome<ExecResult>>& outcome) {
  follower->subscription().next_async().then([follower, outcome](Result<OutputBatch> batch) {
    auto result = follower->take(std::move(batch));
    result ? outcome->set(std::move(*result)) : follow_on(follower, outcome);
  });
}

}  // namespace

Subscription::Subscription(std::shared_ptr<detail::Subscriber> subscriber)
    : subscriber_(std::move(subscriber)) {}

Process Subscription::process() const {
  return Process{subscriber_->target, subscriber_->pid};
}

Cursor Subscription::start() const {
  return subscriber_->subscribed.start;
}

Pending<OutputBatch> Subscription::next_async(const std::stop_token& stop) const {
  return detail::call(subscriber_->target,
                      request::NextOutput{subscriber_->subscribed.subscription},
                      {.options = {.stop = stop}});
}

Result<ExecResult> Subscription::follow(const ExecOptions& options) const {
  Follower follower{*this, options};
  while (true) {
    if (auto result = follower.take(next())) {
      return std::move(*result);
    }
  }
}

Pending<ExecResult> Subscription::follow_async(ExecOptions options) const {
  const auto outcome = std::make_shared<detail::Outcome<ExecResult>>(
      subscriber_->target->link, detail::Needs{.callback_thread = true});
  follow_on(std::make_shared<Follower>(*this, std::move(options)), outcome);
  return Pending<ExecResult>{outcome};
}

void Subscription::cancel() const {
  if (subscriber_->canceller) {
    subscriber_->canceller->cancel();
  } else {
    detail::notify(*subscriber_->target, request::Kill{subscriber_->pid});
  }
}

namespace detail {

Pending<Subscription> begin_subscribed(const TargetPtr& target, request::Spawn request,
                                       const CallOptions& options) {
  request.subscribe = true;
  request.terms.ticket = new_ticket();
  return call<Subscription>(
      target, std::move(request), queued_call(options),
      [target](const Result<Spawned>& answer, const std::shared_ptr<Canceller>& canceller) {
        return answer.map([&](const Spawned& spawned) {
          return Subscription{std::make_shared<Subscriber>(
              target, spawned.pid, Subscribed{spawned.subscription}, canceller)};
        });
      });
}

void Delivery::finish() {
  std::unique_lock lock{mutex_};
  finished_ = true;
  const auto tasks = std::exchange(waiting_, {});
  lock.unlock();
  for (const auto& task : tasks) {
    task();
  }
}

void Delivery::when_finished(std::function<void()> task) {
  std::unique_lock lock{mutex_};
  if (finished_) {
    lock.unlock();
    task();
  } else {
    waiting_.push_back(std::move(task));
  }
}

}  // namespace detail
}  // namespace hutch
