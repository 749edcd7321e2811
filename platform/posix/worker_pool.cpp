#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include <hutch/platform/posix/signal_block.hpp>
#include <hutch/platform/posix/worker_pool.hpp>

namespace hutch {
namespace {

// An abandoned job has been asked to stop, and most do at once. It may use its owner's objects
// until then, so a drain waits for this long after the latest was abandoned.
constexpr Duration abandonment_grace = std::chrono::seconds{2};

thread_local const void* current_pool = nullptr;
thread_local const bool* current_job_abandoned = nullptr;

}  // namespace

struct WorkerPool::Entry {
  std::function<void()> task;
  bool running = false;
  bool abandoned = false;
  Deadline slow_at{};
};

class WorkerPool::Shared : public std::enable_shared_from_this<Shared> {
 public:
  Shared(std::string name, PoolBounds bounds) : name_(std::move(name)), bounds_(bounds) {}

  ~Shared() {
    // Only a thread that outlived the pool is left, and it may be this one.
    if (retired_.joinable()) {
      retired_.detach();
    }
  }

  void post(std::shared_ptr<Entry> entry) {
    std::unique_lock lock{mutex_};
    queue_.push_back(std::move(entry));
    grow();
    lock.unlock();
    work_.notify_one();
  }

  void abandon(Entry& entry) {
    const std::scoped_lock lock{mutex_};
    if (!std::exchange(entry.abandoned, true) && entry.running) {
      count_as_stuck();
    }
  }

  void drain() {
    std::unique_lock lock{mutex_};
    const std::size_t own = current_pool == this ? 1 : 0;
    ++draining_;
    grow();
    work_.notify_all();
    settled_.wait(lock, [&] {
      const bool counted_as_stuck = own == 1 && *current_job_abandoned;
      return threads_.size() <= stuck_ + (counted_as_stuck ? 0 : own);
    });
    settled_.wait_until(lock, Deadline{grace_ends_}, [&] { return threads_.size() <= own; });
    --draining_;
    join_retired(lock, {});
  }

 private:
  using Threads = std::list<std::thread>;

  void count_as_stuck() {
    ++stuck_;
    grace_ends_ = deadline_after(abandonment_grace);
    grow();
    settled_.notify_all();
  }

  bool has_room_for(std::size_t jobs) const {
    const auto room = bounds_.threads + std::min(stuck_, bounds_.stuck_threads);
    return jobs <= room || jobs <= room + std::min(count_slow(), bounds_.slow_threads);
  }

  std::size_t count_slow() const {
    return std::ranges::count_if(running_, [now = Deadline::clock::now()](const Entry* entry) {
      return !entry->abandoned && entry->slow_at <= now;
    });
  }

  void grow() {
    // Nothing announces that a job has become slow, so one more thread stands by to notice.
    const std::size_t standing_by = bounds_.slow_threads > 0 ? 1 : 0;
    if (queue_.size() <= idle_ || !has_room_for(threads_.size() + 1 - standing_by)) {
      return;
    }
    const auto slot = threads_.emplace(threads_.end());
    try {
      const SignalBlock block;
      *slot = std::thread{[self = shared_from_this(), slot] { self->work(slot); }};
      ++idle_;
    } catch (const std::system_error&) {
      // The machine has no thread to spare. The job waits for a busy one, or for the next post.
      threads_.erase(slot);
    }
  }

  void work(Threads::iterator slot) {
    current_pool = this;
    ::pthread_setname_np(::pthread_self(), name_.c_str());
    std::unique_lock lock{mutex_};
    while (wait_for_job(lock)) {
      run_next(lock);
    }
    --idle_;
    auto self = std::move(*slot);
    threads_.erase(slot);
    settled_.notify_all();
    join_retired(lock, std::move(self));
  }

  bool wait_for_job(std::unique_lock<std::mutex>& lock) {
    work_.wait_for(lock, bounds_.idle_time, [&] { return !queue_.empty() || draining_ > 0; });
    while (bounds_.slow_threads > 0 && !queue_.empty() && !has_room_for(running_.size() + 1)) {
      work_.wait_for(lock, bounds_.patience / 8);
    }
    return !queue_.empty();
  }

  void run_next(std::unique_lock<std::mutex>& lock) {
    const auto entry = std::move(queue_.front());
    queue_.pop_front();
    --idle_;
    entry->running = true;
    current_job_abandoned = &entry->abandoned;
    entry->slow_at = deadline_after(bounds_.patience);
    const auto place = running_.insert(running_.end(), entry.get());
    entry->abandoned ? count_as_stuck() : grow();
    lock.unlock();
    std::exchange(entry->task, {})();
    lock.lock();
    running_.erase(place);
    entry->running = false;
    stuck_ -= entry->abandoned ? 1 : 0;
    ++idle_;
  }

  // A thread cannot join itself, so each one that ends joins the one that ended before it.
  void join_retired(std::unique_lock<std::mutex>& lock, std::thread next) {
    auto previous = std::exchange(retired_, std::move(next));
    lock.unlock();
    if (previous.joinable()) {
      previous.join();
    }
  }

  const std::string name_;
  const PoolBounds bounds_;

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable settled_;
  std::deque<std::shared_ptr<Entry>> queue_;
  std::list<const Entry*> running_;
  Threads threads_;
  std::thread retired_;
  std::size_t idle_ = 0;
  std::size_t stuck_ = 0;
  std::size_t draining_ = 0;
  Deadline grace_ends_{};
};

void WorkerPool::Job::abandon() const {
  const auto pool = pool_.lock();
  const auto entry = entry_.lock();
  if (pool && entry) {
    pool->abandon(*entry);
  }
}

WorkerPool::WorkerPool(std::string thread_name, PoolBounds bounds)
    : shared_(std::make_shared<Shared>(std::move(thread_name), bounds)) {}

WorkerPool::Job WorkerPool::post(std::function<void()> task) {
  auto entry = std::make_shared<Entry>(Entry{.task = std::move(task)});
  Job job;
  job.pool_ = shared_;
  job.entry_ = entry;
  shared_->post(std::move(entry));
  return job;
}

void WorkerPool::drain() {
  shared_->drain();
}

bool WorkerPool::is_current() const {
  return current_pool == shared_.get();
}

}  // namespace hutch
