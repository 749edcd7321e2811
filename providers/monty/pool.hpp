#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <hutch/providers/monty/worker.hpp>
#include <hutch/providers/services.hpp>

namespace hutch::monty {

/// The most commands of one sandbox that are queued or running.
inline constexpr std::size_t max_runs_per_sandbox = 1024;

/// The most workers of a pool: four for each processor, and at least eight.
std::size_t max_workers();

/// The workers of one program, and the runs that wait for them. One sandbox gets at most half of
/// the workers, so that it cannot stall the others. Thread-safe.
class Pool : public WorkerEvents, public std::enable_shared_from_this<Pool> {
 public:
  Pool(Services& services, std::filesystem::path program);

  /// Whether a worker has ever answered, and one is there now.
  bool is_warm() const;

  Result<void> submit(const std::shared_ptr<Run>& run);

  /// Ends a queued or running run as `killed`.
  void kill(Run& run);

  /// Kills a sandbox's runs, refuses further ones, and waits until all have finished.
  void close(Share& share);

  /// Kills every run and worker. The pool does not use `Services` afterwards.
  void shut_down();

 private:
  void ended(Worker& worker, const std::shared_ptr<Run>& run,
             std::variant<Completed, Failed> end) override;
  void died(Worker& worker, const Death& death, const std::optional<Error>& fault) override;

  void add_worker();
  void complete(Run& run, std::string_view value);
  void finish(Run& run, Result<Exit> exit);

  // These need the lock.
  void dispatch();
  void start_worker();
  bool requeue(const std::shared_ptr<Run>& run, const Worker& dead);
  template <class Predicate>
  void kill_if(Predicate chosen);
  void finish_later(std::shared_ptr<Run> run, Result<Exit> exit);

  Services& services_;
  const std::filesystem::path program_;

  mutable std::mutex mutex_;
  std::condition_variable finished_;
  std::deque<std::shared_ptr<Run>> queue_;
  std::vector<std::shared_ptr<Worker>> workers_;
  /// The one that ran last, whose memory is warmest, is at the back.
  std::vector<Worker*> idle_;
  bool starting_ = false;
  bool proven_ = false;
  bool closed_ = false;

  // A worker's death signal comes when the thread that spawned it ends, so this one never idles
  // out.
  WorkerPool spawner_{"hutch-monty", {.threads = 1, .idle_time = std::chrono::years{100}}};
};

/// A runtime's pools, for `Services::shared`. Sandboxes that check types get one of their own,
/// since the checker's caches stay in a worker and count against every later run's memory limit.
class Pools {
 public:
  explicit Pools(Services& services) : services_(services) {}
  ~Pools();

  std::shared_ptr<Pool> of(const std::filesystem::path& program, bool type_check);

 private:
  Services& services_;
  std::mutex mutex_;
  std::map<std::pair<std::filesystem::path, bool>, std::shared_ptr<Pool>> pools_;
};

}  // namespace hutch::monty
