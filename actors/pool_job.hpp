#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string_view>
#include <utility>

#include <hutch/actors/inbox.hpp>
#include <hutch/platform/posix/worker_pool.hpp>

namespace hutch {

/// Blocking work for a pool thread. It holds nothing of its actor's, and no reply.
template <class T>
using Job = std::function<Result<T>(const std::stop_token&)>;

/// One job that an actor has out on a pool. Dropping it calls the job off and ignores its result.
class PoolJob {
 public:
  /// `source` is a literal that names the job's author, should it throw.
  template <class T>
  PoolJob(Inbox& inbox, WorkerPool& pool, std::string_view source, Job<T> job, Done<T> then) {
    const auto continuation =
        std::make_shared<Done<T>>([this, then = std::move(then)](Result<T> result) {
          returned_ = true;
          then(std::move(result));
        });
    continuation_ = continuation;
    job_ = pool.post([source, job = std::move(job), stop = stop_.get_token(),
                      done = inbox.relay<T>(continuation)]() mutable {
      auto result = guarded(source, [&]() -> Result<T> {
        return stop.stop_requested() ? fail(Errc::cancelled, "It was called off") : job(stop);
      });
      // What the job holds is let go before the actor hears, so that the actor's copy goes last.
      job = nullptr;
      done(std::move(result));
    });
  }

  PoolJob(const PoolJob&) = delete;
  PoolJob& operator=(const PoolJob&) = delete;
  ~PoolJob() { call_off(); }

  /// Asks the job to stop, and has the pool replace its thread in case it does not.
  void call_off() {
    if (!returned_) {
      job_.abandon();
      stop_.request_stop();
    }
  }

 private:
  std::stop_source stop_{};
  std::shared_ptr<void> continuation_;
  WorkerPool::Job job_;
  bool returned_ = false;
};

}  // namespace hutch
