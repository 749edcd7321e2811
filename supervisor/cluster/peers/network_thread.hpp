#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <caf/fwd.hpp>

namespace hutch::cluster {

/// Runs jobs in order on the thread of CAF's multiplexer. Unlike the multiplexer's own queue, it
/// never blocks, wakes the thread once for many jobs, and may outlive the actor system.
class NetworkThread : public std::enable_shared_from_this<NetworkThread> {
 public:
  using Job = std::function<void()>;

  explicit NetworkThread(caf::actor_system& system) : system_(&system) {}

  /// Runs `job` later, even if called on that thread. Returns false after `finish`.
  bool post(Job job);

  /// Waits for the jobs so far and then for `last`, and takes no others.
  void finish(const Job& last);

 private:
  void add(Job job);
  void run();

  std::mutex mutex_;
  caf::actor_system* system_;
  std::vector<Job> jobs_;
};

}  // namespace hutch::cluster
