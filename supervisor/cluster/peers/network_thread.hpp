#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <caf/fwd.hpp>

namespace hutch::cluster {

/// Runs tasks in order on the thread of CAF's multiplexer. Unlike the multiplexer's own queue, it
/// never blocks, wakes the thread once for many tasks, and may outlive the actor system.
class NetworkThread : public std::enable_shared_from_this<NetworkThread> {
 public:
  using Task = std::function<void()>;

  explicit NetworkThread(caf::actor_system& system) : system_(&system) {}

  /// Runs `task` later, even if called on that thread. Returns false after `finish`.
  bool post(Task task);

  /// Waits for the tasks so far and then for `last`, and takes no others.
  void finish(const Task& last);

 private:
  void add(Task task);
  void run();

  std::mutex mutex_;
  caf::actor_system* system_;
  std::vector<Task> tasks_;
};

}  // namespace hutch::cluster
