#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/reactor.hpp>

namespace hutch {

class Services;

/// Holds a writable tree to a size by measuring it, as quotas need root. While the tree is over
/// its limit, commands still run and can delete files, but cannot write to any.
class DiskWatch : public std::enable_shared_from_this<DiskWatch> {
 public:
  struct Processes {
    /// Whether the sandbox has any that could be writing.
    std::function<bool()> exist{};
    std::function<void()> kill{};
  };

  DiskWatch(Services& services, std::filesystem::path tree, std::uint64_t limit);

  /// Comes once, before any command.
  void start(Processes processes);

  /// Ends the measuring. After it, `Processes` is not called again.
  void stop();

  /// Says that something may be about to write, so that measuring goes on until it is quiet again.
  void wake();

  /// Measuring goes on between these two, also while the command has no process yet.
  void command_began();
  void command_ended() { --commands_; }

  /// Measures now, and kills the processes if the tree has grown past the limit. It blocks.
  Result<void> measure();

  /// Whether to measure before the next write: the tree is full, or measuring it is cheap.
  bool worth_measuring() const { return room() == 0 || cheap_; }

  /// Calls `then` after measuring on the pool, or at once if that is not worth it.
  void settle(std::function<void()> then);

  /// Counts bytes that were written until the next measurement sees them.
  void charge(std::uint64_t bytes) { used_ += bytes; }

  std::uint64_t limit() const { return limit_; }
  std::uint64_t room() const;

  /// How often the processes have been killed.
  std::uint64_t kills() const { return kills_; }

 private:
  void schedule();
  void tick();

  Services& services_;
  const std::filesystem::path tree_;
  const std::uint64_t limit_;
  std::stop_source stop_;
  std::atomic<std::uint64_t> used_ = 0;
  std::atomic<std::uint64_t> kills_ = 0;
  std::atomic<int> commands_ = 0;
  std::atomic<bool> cheap_ = true;
  std::atomic<Duration> interval_;

  /// Held for a whole measurement, so the reactor never takes it.
  std::mutex measuring_;
  Processes processes_;
  std::uint64_t kill_above_;

  std::mutex scheduling_;
  Reactor::Timer timer_;
  bool ticking_ = false;
  bool woken_ = false;
};

}  // namespace hutch
