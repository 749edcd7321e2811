#include <algorithm>

#include <hutch/actors/lifecycle/table.hpp>

namespace hutch {
namespace {

Action to_run(Status status, bool wake) {
  if (status == Status::running) {
    return Action::none;
  }
  if (!wake) {
    return Action::refuse_not_ready;
  }
  return status == Status::paused ? Action::resume : Action::start;
}

Action to_pause(Status status) {
  if (status == Status::running) {
    return Action::pause;
  }
  // After a failed step, nobody knows whether processes still run.
  return status == Status::error ? Action::refuse_not_ready : Action::none;
}

}  // namespace

Action decide(const Condition& condition, Intent intent, bool wake) {
  const auto status = condition.status;
  if (status == Status::destroyed) {
    return intent == Intent::destroy ? Action::none : Action::refuse_destroyed;
  }
  if (condition.destroy_failed && intent != Intent::destroy) {
    return Action::refuse_destroy_failed;
  }
  switch (intent) {
    case Intent::start:
    case Intent::use:
      return to_run(status, wake);
    case Intent::pause:
      return to_pause(status);
    case Intent::stop:
      return status == Status::stopped && !condition.inherited ? Action::none : Action::stop;
    case Intent::destroy:
      return Action::destroy;
    case Intent::save:
      return condition.created && status != Status::error ? Action::none : to_run(status, wake);
    case Intent::adjust:
      break;
  }
  return Action::none;
}

Duration restart_delay(std::size_t losses) {
  using namespace std::chrono_literals;
  constexpr std::size_t free_restarts = 2;
  if (losses <= free_restarts) {
    return 0ms;
  }
  const auto doublings = std::min<std::size_t>(losses - free_restarts - 1, 10);
  return std::min<Duration>(100ms * (1 << doublings), 30s);
}

}  // namespace hutch
