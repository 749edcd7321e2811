#include <future>

#include <caf/actor_system.hpp>
#include <caf/io/middleman.hpp>

#include <hutch/supervisor/cluster/peers/network_thread.hpp>

namespace hutch::cluster {

bool NetworkThread::post(Task task) {
  const std::lock_guard lock{mutex_};
  if (system_ == nullptr) {
    return false;
  }
  add(std::move(task));
  return true;
}

void NetworkThread::finish(const Task& last) {
  const auto done = std::make_shared<std::promise<void>>();
  const auto finished = done->get_future();
  {
    const std::lock_guard lock{mutex_};
    if (system_ == nullptr) {
      return;
    }
    add([&last, done, &middleman = system_->middleman()] {
      last();
      // Brokers that have just ended leave work for the multiplexer, which goes before this.
      middleman.run_later([done] { done->set_value(); });
    });
    system_ = nullptr;
  }
  finished.wait();
}

void NetworkThread::add(Task task) {
  tasks_.push_back(std::move(task));
  if (tasks_.size() == 1) {
    system_->middleman().run_later([self = shared_from_this()] { self->run(); });
  }
}

void NetworkThread::run() {
  std::unique_lock lock{mutex_};
  auto tasks = std::exchange(tasks_, {});
  lock.unlock();
  for (auto& task : tasks) {
    std::exchange(task, {})();
  }
}

}  // namespace hutch::cluster
