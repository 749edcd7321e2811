#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include <hutch/messages/time.hpp>

namespace hutch {

struct PoolBounds {
  /// The most jobs that run at once. Further ones wait, in order.
  std::size_t threads = 32;
  /// How many threads that are stuck in abandoned jobs get a replacement.
  std::size_t stuck_threads = 128;
  /// A thread that has had no job for this long ends.
  Duration idle_time = std::chrono::seconds{1};
  /// How many threads get a replacement once their job has run for `patience`.
  std::size_t slow_threads = 0;
  Duration patience = std::chrono::seconds{1};
};

/// Threads for blocking work, started on demand, with signals blocked. The queue has no bound of
/// its own: each user of a pool bounds the jobs that it has outstanding.
class WorkerPool {
  class Shared;
  struct Entry;

 public:
  /// A posted job. Dropping this has no effect on it.
  class Job {
   public:
    /// Declares the job stuck: while it runs, its thread does not count against the pool's size.
    void abandon() const;

   private:
    friend class WorkerPool;
    std::weak_ptr<Shared> pool_;
    std::weak_ptr<Entry> entry_;
  };

  explicit WorkerPool(std::string thread_name, PoolBounds bounds = {});
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool() { drain(); }

  /// Runs `task`, which must not throw.
  Job post(std::function<void()> task);

  /// Runs every job and ends the threads. It waits 2 s for abandoned jobs, and not for its caller.
  void drain();

  /// Whether the calling thread is one of this pool's.
  bool is_current() const;

 private:
  std::shared_ptr<Shared> shared_;
};

}  // namespace hutch
