#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include <hutch/actors/context.hpp>
#include <hutch/actors/pool_job.hpp>

namespace hutch {

/// One sandbox's blocking work, such as file operations. Only a few jobs run at once, so that a
/// sandbox whose jobs hang cannot take the whole pool.
class JobQueue {
 public:
  static constexpr std::size_t max_running = 4;
  static constexpr std::size_t max_waiting = 4096;

  JobQueue(Inbox& inbox, ActorContext& context) : inbox_(inbox), context_(context) {}

  template <class T>
  void add(std::uint64_t ticket, Job<T> job, Done<T> done) {
    Entry entry{.ticket = ticket};
    entry.refuse = [done](Error reason) { done(Failure{std::move(reason)}); };
    entry.begin = [this, job = std::move(job), done](Entries::iterator self) mutable {
      const Done<T> returned = [this, done, self](Result<T> result) {
        // A job that got its work done in spite of being called off has still done it.
        done(!result && self->called_off ? Failure{*self->called_off} : std::move(result));
        retire(self);
      };
      self->pool_job = std::make_unique<PoolJob>(inbox_, context_.services->pool(), "The provider",
                                                 std::move(job), returned);
    };
    enqueue(std::move(entry));
  }

  void cancel(std::uint64_t ticket);

  /// Calls off every job.
  void cancel_all(const Error& reason);

  bool empty() const { return running_.empty(); }

  /// Calls `task` once there is no job, in place of an earlier task.
  void when_empty(std::function<void()> task);

 private:
  struct Entry;
  using Entries = std::list<Entry>;

  struct Entry {
    std::uint64_t ticket = 0;
    std::function<void(Entries::iterator)> begin{};
    std::function<void(Error)> refuse{};
    std::unique_ptr<PoolJob> pool_job{};
    Alarm alarm{};
    std::optional<Error> called_off{};
  };

  void enqueue(Entry entry);
  void advance();
  void retire(Entries::iterator entry);
  void call_off(Entries::iterator entry, const Error& reason);
  void cancel_if(const std::function<bool(const Entry&)>& matches, const Error& reason);

  Inbox& inbox_;
  ActorContext& context_;
  Entries waiting_;
  Entries running_;
  std::function<void()> when_empty_;
};

}  // namespace hutch
