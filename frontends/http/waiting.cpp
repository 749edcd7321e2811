#include <hutch/frontends/http/waiting.hpp>

namespace hutch::http {

Later<bool> Signal::wait() {
  Later<bool> later;
  waiters_.push_back(later.setter());
  return later;
}

void Signal::notify() {
  for (auto& waiter : std::exchange(waiters_, {})) {
    loop_executor()([waiter = std::move(waiter)] { waiter(true); });
  }
}

Task<> sleep(Duration delay) {
  Later<bool> due;
  const Timer timer{delay, [set = due.setter()] { set(true); }};
  co_await due;
}

}  // namespace hutch::http
