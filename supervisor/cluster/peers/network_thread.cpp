#include <tuple>

#include <caf/actor_system.hpp>
#include <caf/io/middleman.hpp>

#include <hutch/platform/awaited.hpp>
#include <hutch/supervisor/cluster/peers/network_thread.hpp>

namespace hutch::cluster {

bool NetworkThread::post(Job job) {
  const std::lock_guard lock{mutex_};
  if (system_ == nullptr) {
    return false;
  }
  add(std::move(job));
  return true;
}

void NetworkThread::finish(const Job& last) {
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

void NetworkThread::add(Job job) {
  jobs_.push_back(std::move(job));
  if (jobs_.size() == 1) {
    system_->middleman().run_later([self = shared_from_this()] { self->run(); });
  }
}

void NetworkThread::run() {
  std::unique_lock lock{mutex_};
  auto jobs = std::exchange(jobs_, {});
  lock.unlock();
  for (auto& job : jobs) {
    std::exchange(job, {})();
  }
}

}  // namespace hutch::cluster
