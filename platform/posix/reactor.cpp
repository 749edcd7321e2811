#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/reactor.hpp>
#include <hutch/platform/posix/signal_block.hpp>

namespace hutch {

// Handlers and tasks are called and destroyed outside the lock, since both may call back in.
class Reactor::Loop {
 public:
  Result<void> open() {
    epoll_.reset(::epoll_create1(EPOLL_CLOEXEC));
    wakeup_.reset(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    clock_.reset(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    if (!epoll_ || !wakeup_ || !clock_) {
      return system_failure(errno, "Cannot start the reactor");
    }
    HUTCH_TRY(add(wakeup_.get(), EPOLLIN, [this](std::uint32_t) { run_posted(); }));
    HUTCH_TRY(add(clock_.get(), EPOLLIN, [this](std::uint32_t) { run_due(); }));
    return {};
  }

  void run() {
    std::array<epoll_event, 64> ready{};
    while (!stopped_) {
      const int count = ::epoll_wait(epoll_.get(), ready.data(), ready.size(), -1);
      for (const auto& event : std::span{ready}.first(std::max(count, 0))) {
        if (const auto handler = find(event.data.u64)) {
          (*handler)(event.events);
        }
      }
    }
    drop_everything();
  }

  void stop() {
    post([this] { stopped_ = true; });
  }

  Result<std::uint64_t> add(int fd, std::uint32_t events, Handler handler) {
    auto shared = std::make_shared<Handler>(std::move(handler));
    const std::scoped_lock lock{mutex_};
    const auto id = ++last_id_;
    if (!control(EPOLL_CTL_ADD, fd, events, id)) {
      return system_failure(errno, "Cannot watch a descriptor");
    }
    if (!closed_) {
      handlers_.emplace(id, std::move(shared));
    }
    return id;
  }

  bool control(int operation, int fd, std::uint32_t events, std::uint64_t id) const {
    epoll_event event{.events = events, .data = {.u64 = id}};
    return ::epoll_ctl(epoll_.get(), operation, fd, &event) == 0;
  }

  void remove(int fd, std::uint64_t id) {
    control(EPOLL_CTL_DEL, fd, 0, id);
    std::unique_lock lock{mutex_};
    const auto removed = handlers_.extract(id);
    lock.unlock();
  }

  std::uint64_t schedule(Deadline due, Task task) {
    const std::scoped_lock lock{mutex_};
    if (!closed_) {
      timers_.emplace(std::pair{due, last_id_ + 1}, std::move(task));
      wake_by(due);
    }
    return ++last_id_;
  }

  // The clock stays set: one idle wake-up is cheaper than a system call for each cancellation.
  void cancel(Deadline due, std::uint64_t id) {
    std::unique_lock lock{mutex_};
    const auto removed = timers_.extract({due, id});
    lock.unlock();
  }

  void post(Task task) {
    std::unique_lock lock{mutex_};
    if (closed_) {
      return;
    }
    posted_.push_back(std::move(task));
    if (posted_.size() == 1) {
      lock.unlock();
      ::eventfd_write(wakeup_.get(), 1);
    }
  }

 private:
  std::shared_ptr<Handler> find(std::uint64_t id) {
    const std::scoped_lock lock{mutex_};
    const auto found = handlers_.find(id);
    return found == handlers_.end() ? nullptr : found->second;
  }

  void run_posted() {
    eventfd_t ignored = 0;
    ::eventfd_read(wakeup_.get(), &ignored);
    std::unique_lock lock{mutex_};
    const auto tasks = std::exchange(posted_, {});
    lock.unlock();
    for (const auto& task : tasks) {
      task();
    }
  }

  void run_due() {
    eventfd_t ignored = 0;
    ::eventfd_read(clock_.get(), &ignored);
    const auto now = Deadline::clock::now();
    while (const auto task = take_due(now)) {
      task();
    }
  }

  Task take_due(Deadline now) {
    const std::scoped_lock lock{mutex_};
    if (!timers_.empty() && timers_.begin()->first.first <= now) {
      return std::move(timers_.extract(timers_.begin()).mapped());
    }
    wakes_at_ = Deadline::max();
    if (!timers_.empty()) {
      wake_by(timers_.begin()->first.first);
    }
    return {};
  }

  void wake_by(Deadline due) {
    if (due >= wakes_at_) {
      return;
    }
    wakes_at_ = due;
    // A time of zero would disarm the clock.
    const auto time = std::max(due.time_since_epoch(), Deadline::duration{1});
    const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
    const itimerspec setting{.it_interval = {},
                             .it_value = {seconds.count(), (time - seconds).count()}};
    ::timerfd_settime(clock_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }

  void drop_everything() {
    std::unique_lock lock{mutex_};
    closed_ = true;
    const auto handlers = std::exchange(handlers_, {});
    const auto timers = std::exchange(timers_, {});
    const auto posted = std::exchange(posted_, {});
    lock.unlock();
  }

  Fd epoll_;
  Fd wakeup_;
  Fd clock_;
  bool stopped_ = false;  // The reactor's thread alone uses it.

  std::mutex mutex_;
  bool closed_ = false;
  std::uint64_t last_id_ = 0;
  std::unordered_map<std::uint64_t, std::shared_ptr<Handler>> handlers_;
  std::map<std::pair<Deadline, std::uint64_t>, Task> timers_;
  Deadline wakes_at_ = Deadline::max();
  std::vector<Task> posted_;
};

Reactor::Watch& Reactor::Watch::operator=(Watch&& other) noexcept {
  reset();
  id_ = other.id_;
  fd_ = other.fd_;
  loop_ = std::move(other.loop_);
  return *this;
}

void Reactor::Watch::modify(std::uint32_t events) const {
  if (loop_) {
    loop_->control(EPOLL_CTL_MOD, fd_, events, id_);
  }
}

void Reactor::Watch::reset() {
  if (const auto loop = std::exchange(loop_, nullptr)) {
    loop->remove(fd_, id_);
  }
}

Reactor::Timer& Reactor::Timer::operator=(Timer&& other) noexcept {
  reset();
  id_ = other.id_;
  due_ = other.due_;
  loop_ = std::move(other.loop_);
  return *this;
}

void Reactor::Timer::reset() {
  if (const auto loop = std::exchange(loop_, nullptr)) {
    loop->cancel(due_, id_);
  }
}

Result<std::unique_ptr<Reactor>> Reactor::start() {
  auto loop = std::make_shared<Loop>();
  HUTCH_TRY(loop->open());
  return guarded("Starting the reactor's thread", [&]() -> Result<std::unique_ptr<Reactor>> {
    return std::make_unique<Reactor>(loop);
  });
}

Reactor::Reactor(std::shared_ptr<Loop> loop) : loop_(std::move(loop)) {
  const SignalBlock block;
  thread_ = std::thread{[loop = loop_] {
    ::pthread_setname_np(::pthread_self(), "hutch-reactor");
    loop->run();
  }};
}

Result<Reactor::Watch> Reactor::watch(int fd, std::uint32_t events, Handler handler) {
  HUTCH_LET(id, loop_->add(fd, events, std::move(handler)));
  Watch watch;
  watch.loop_ = loop_;
  watch.id_ = id;
  watch.fd_ = fd;
  return watch;
}

Reactor::Timer Reactor::at(Deadline due, Task task) {
  Timer timer;
  timer.id_ = loop_->schedule(due, std::move(task));
  timer.due_ = due;
  timer.loop_ = loop_;
  return timer;
}

Reactor::Timer Reactor::after(Duration delay, Task task) {
  return at(deadline_after(delay), std::move(task));
}

void Reactor::post(Task task) {
  loop_->post(std::move(task));
}

void Reactor::stop() {
  if (!thread_.joinable()) {
    return;
  }
  loop_->stop();
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

}  // namespace hutch
