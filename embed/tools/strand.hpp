#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include <hutch/embed/pending.hpp>
#include <hutch/platform/task.hpp>

// This is how a tool's `Task` waits for a `Pending`. A tool holds no thread while it waits.
namespace hutch::tools {

/// Which thread resumes a coroutine.
enum class Resume : std::uint8_t {
  on_callback_thread,
  /// The thread that answers the call, which saves a wake-up. That may be a scheduler thread, so
  /// the coroutine must do next to nothing until it has awaited `leave_answering_thread`.
  on_answering_thread,
};

/// Runs the coroutines of one tool call, one step at a time. Answers come on any thread and `Task`
/// takes no lock, so a step that is due while another runs is queued until that one has returned.
class Strand : public std::enable_shared_from_this<Strand> {
 public:
  /// Calls `begin` on this thread, as the first step of a new strand, which keeps the task.
  static void start(std::shared_ptr<detail::RuntimeLink> link,
                    const std::function<Task<>()>& begin);

  /// The strand whose step this thread is running.
  static Strand& current();

  template <class T>
  Later<Result<T>> wait_for(Pending<T> pending, Resume where) {
    Later<Result<T>> later;
    if (pending.ready()) {
      later.setter()(pending.get());
    } else {
      pending.then(
          [self = shared_from_this(), where](std::function<void()> job) {
            self->submit({std::move(job), where});
          },
          later.setter());
    }
    return later;
  }

  /// Moves to a callback thread if this step was resumed `on_answering_thread`.
  Later<bool> leave_answering_thread();

 private:
  struct Resumption {
    std::function<void()> job{};
    Resume where = Resume::on_callback_thread;
  };

  void submit(Resumption step);
  void dispatch(Resumption step);
  void run(const Resumption& step);

  std::shared_ptr<detail::RuntimeLink> link_;
  Task<> task_;
  Resume resumed_ = Resume::on_callback_thread;
  /// Guards the two members below, and is never held during a step.
  std::mutex mutex_;
  bool busy_ = true;
  std::list<Resumption> queued_;
};

/// Lets a tool wait for any call of the library.
template <class T>
Later<Result<T>> operator co_await(Pending<T>&& pending) {
  return Strand::current().wait_for(std::move(pending), Resume::on_callback_thread);
}

}  // namespace hutch::tools
