#include <hutch/embed/completion.hpp>
#include <hutch/embed/link.hpp>

namespace hutch::detail {
namespace {

Result<void> check_may_wait(const RuntimeLink& link, const Needs& needs) {
  const auto& marks = CallbackScope::current();
  if (marks.hook_of != nullptr && *marks.hook_of == needs.queue_of) {
    return fail(Errc::invalid_argument,
                "A hook cannot wait for its own sandbox through another handle, since that "
                "handle's requests wait for the hook; use HookContext::sandbox");
  }
  if (needs.output_read && marks.output) {
    return fail(Errc::invalid_argument,
                "An output callback cannot wait for a process, which may be waiting for it");
  }
  if (needs.callback_thread && link.on_callback_thread()) {
    return fail(Errc::invalid_argument,
                "A callback cannot wait for a call that needs another callback to run; use `then`");
  }
  return {};
}

}  // namespace

bool Completion::ready() const {
  const std::scoped_lock lock{mutex_};
  return ready_;
}

Result<void> Completion::claim() {
  const std::scoped_lock lock{mutex_};
  if (std::exchange(claimed_, true)) {
    return fail(Errc::invalid_argument, "The call's result has been taken already");
  }
  return {};
}

Result<void> Completion::claim_and_wait() {
  if (auto allowed = check_may_wait(*link_, needs_); !allowed && !ready()) {
    // The caller is told that the call failed, so the request must not take effect later.
    if (needs_.withdraw) {
      needs_.withdraw();
    }
    return allowed;
  }
  HUTCH_TRY(claim());
  std::unique_lock lock{mutex_};
  completed_.wait(lock, [&] { return ready_; });
  return {};
}

void Completion::when_ready(std::function<void()> task) {
  std::unique_lock lock{mutex_};
  if (ready_) {
    lock.unlock();
    task();
  } else {
    continuation_ = std::move(task);
  }
}

Executor Completion::callback_executor() const {
  return [link = link_](std::function<void()> task) { link->post(std::move(task)); };
}

void Completion::complete() {
  std::unique_lock lock{mutex_};
  ready_ = true;
  const auto continuation = std::exchange(continuation_, {});
  lock.unlock();
  completed_.notify_all();
  // The continuation calls the application's executor. What that throws must not unwind this
  // thread, which may be running an actor.
  if (continuation) {
    link_->call_guarded("An executor", continuation);
  }
}

}  // namespace hutch::detail
