#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include <caf/actor_system.hpp>
#include <caf/io/middleman.hpp>

#include <hutch/platform/awaited.hpp>

namespace hutch::cluster {

/// Runs jobs in order on the thread of CAF's multiplexer. Unlike the multiplexer's own queue, it
/// never blocks, wakes the thread once for many jobs, and may outlive the actor system.
class NetworkThread : public std::enable_shared_from_this<NetworkThread> {
 public:
  using Job = std::function<void()>;

  explicit NetworkThread(caf::actor_system& system) : system_(&system) {}

  /// Runs `job` later, even if called on that thread. Returns false after `finish`.
  bool post(Job job) {
    const std::lock_guard lock{mutex_};
    if (system_ == nullptr) {
      return false;
    }
    add(std::move(job));
    return true;
  }

  /// Waits for the jobs so far and then for `last`, and takes no others.
  void finish(const Job& last) {
    std::ignore = block_on<void>([&](const Done<void>& done) {
      const std::lock_guard lock{mutex_};
      if (system_ == nullptr) {
        return done({});
      }
      add([&last, done, &middleman = system_->middleman()] {
        last();
        // Brokers that have just ended leave work for the multiplexer, which goes before this.
        middleman.run_later([done] { done({}); });
      });
      system_ = nullptr;
    });
  }

 private:
  void add(Job job) {
    jobs_.push_back(std::move(job));
    if (jobs_.size() == 1) {
      system_->middleman().run_later([self = shared_from_this()] { self->run(); });
    }
  }

  void run() {
    std::unique_lock lock{mutex_};
    auto jobs = std::exchange(jobs_, {});
    lock.unlock();
    for (auto& job : jobs) {
      std::exchange(job, {})();
    }
  }

  std::mutex mutex_;
  caf::actor_system* system_;
  std::vector<Job> jobs_;
};

}  // namespace hutch::cluster
