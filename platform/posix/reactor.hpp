#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

#include <hutch/messages/error.hpp>
#include <hutch/messages/time.hpp>

namespace hutch {

/// One thread that waits on descriptors and timers for a whole runtime. Every member can be
/// called from any thread. Handlers run one at a time, with signals blocked, and must not block.
///
/// A handler may still be running, or about to, when another thread drops its `Watch` or `Timer`.
/// So it should hold a weak or shared pointer to whatever owns the descriptor.
class Reactor {
  class Loop;

 public:
  using Task = std::function<void()>;
  using Handler = std::function<void(std::uint32_t events)>;

  /// Keeps a descriptor watched. Drop it before closing the descriptor.
  class Watch {
   public:
    Watch() = default;
    Watch(Watch&& other) noexcept = default;
    Watch& operator=(Watch&& other) noexcept;
    ~Watch() { reset(); }

    /// Replaces the epoll events. Epoll reports a hang-up even for none, unless EPOLLONESHOT.
    void modify(std::uint32_t events) const;
    void reset();
    explicit operator bool() const { return loop_ != nullptr; }

   private:
    friend class Reactor;
    std::shared_ptr<Loop> loop_;
    std::uint64_t id_ = 0;
    int fd_ = -1;
  };

  /// Keeps a task scheduled.
  class Timer {
   public:
    Timer() = default;
    Timer(Timer&& other) noexcept = default;
    Timer& operator=(Timer&& other) noexcept;
    ~Timer() { reset(); }

    void reset();
    explicit operator bool() const { return loop_ != nullptr; }

   private:
    friend class Reactor;
    std::shared_ptr<Loop> loop_;
    std::uint64_t id_ = 0;
    Deadline due_{};
  };

  static Result<std::unique_ptr<Reactor>> start();

  explicit Reactor(std::shared_ptr<Loop> loop);
  ~Reactor() { stop(); }

  /// Calls `handler` whenever `fd` has any of the epoll `events`.
  Result<Watch> watch(int fd, std::uint32_t events, Handler handler);

  /// Runs `task` once at `due`. Setting and dropping a timer seldom makes a system call.
  [[nodiscard]] Timer at(Deadline due, Task task);
  [[nodiscard]] Timer after(Duration delay, Task task);

  /// Runs `task` soon, in the order posted.
  void post(Task task);

  /// Runs the tasks already posted, ends the thread and drops every handler.
  void stop();

 private:
  std::shared_ptr<Loop> loop_;
  std::thread thread_;
};

}  // namespace hutch
