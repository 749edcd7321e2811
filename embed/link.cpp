#include <mutex>

#include <hutch/embed/link.hpp>

namespace hutch::detail {
namespace {

thread_local CallbackScope::Marks current_marks;

// A reply that comes at once may use the link again, and a shared lock is not recursive.
thread_local const RuntimeLink* link_in_use = nullptr;

}  // namespace

void RuntimeLink::open(Parts parts) {
  const std::unique_lock lock{mutex_};
  parts_.emplace(std::move(parts));
}

void RuntimeLink::close(Error reason) {
  ending_.request_stop();
  const std::unique_lock lock{mutex_};
  refusal_ = std::move(reason);
  parts_.reset();
}

Result<void> RuntimeLink::use(const std::function<void(const Parts&)>& action) const {
  std::shared_lock lock{mutex_, std::defer_lock};
  if (link_in_use != this) {
    lock.lock();
  }
  if (!parts_) {
    return Failure{refusal_};
  }
  const auto* outer = std::exchange(link_in_use, this);
  auto result = guarded("Sending a request", [&]() -> Result<void> {
    action(*parts_);
    return {};
  });
  link_in_use = outer;
  return result;
}

void RuntimeLink::call_guarded(std::string_view source,
                               const std::function<void()>& callback) const {
  const auto called = guarded(source, [&]() -> Result<void> {
    callback();
    return {};
  });
  if (!called) {
    std::ignore = use(
        [&](const Parts& parts) { parts.services->log(LogLevel::error, called.error().message); });
  }
}

void RuntimeLink::post(std::function<void()> callback) {
  callbacks_.post([self = shared_from_this(), callback = std::move(callback)] {
    self->call_guarded("A callback", callback);
  });
}

CallbackScope::CallbackScope(Marks marks) : previous_(current_marks) {
  const auto& hook = marks.hook_of != nullptr ? marks : previous_;
  current_marks = {.hook_of = hook.hook_of,
                   .hook_pass = hook.hook_pass,
                   .output = marks.output || previous_.output};
}

CallbackScope::~CallbackScope() {
  current_marks = previous_;
}

const CallbackScope::Marks& CallbackScope::current() {
  return current_marks;
}

}  // namespace hutch::detail
