#pragma once

#include <coroutine>
#include <unordered_set>
#include <utility>

#include <hutch/platform/task.hpp>

namespace hutch {

/// Owns the tasks that no coroutine waits for. Each is freed as soon as it ends, and those that
/// have not ended with the set are dropped where they wait. Declare it after the members that they
/// use.
class TaskSet {
 public:
  TaskSet() = default;
  TaskSet(const TaskSet&) = delete;
  TaskSet& operator=(const TaskSet&) = delete;

  ~TaskSet() {
    while (!frames_.empty()) {
      std::coroutine_handle<>::from_address(*frames_.begin()).destroy();
    }
  }

  void add(Task<> task) { keep(*this, std::move(task)); }

  /// Passes the task's value to `then`, which is never called for a task that is dropped.
  template <class T, class Then>
  void add(Task<T> task, Then then) {
    add(hand_on(std::move(task), std::move(then)));
  }

 private:
  struct Kept {
    struct promise_type {
      promise_type(TaskSet& owner, const Task<>& /*task*/) : set(owner) {
        set.frames_.insert(frame());
      }
      promise_type(const promise_type&) = delete;
      promise_type& operator=(const promise_type&) = delete;
      ~promise_type() { set.frames_.erase(frame()); }

      void* frame() { return std::coroutine_handle<promise_type>::from_promise(*this).address(); }

      Kept get_return_object() const { return {}; }
      std::suspend_never initial_suspend() const noexcept { return {}; }
      std::suspend_never final_suspend() const noexcept { return {}; }
      void return_void() const {}
      // It reaches whoever resumed the task, as it would from a callback.
      void unhandled_exception() const { throw; }

      TaskSet& set;
    };
  };

  static Kept keep(TaskSet& /*set*/, Task<> task) { co_await task; }

  template <class T, class Then>
  static Task<> hand_on(Task<T> task, Then then) {
    auto value = co_await task;
    task = {};
    then(std::move(value));
  }

  std::unordered_set<void*> frames_;
};

}  // namespace hutch
