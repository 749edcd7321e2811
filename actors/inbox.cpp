#include <hutch/actors/inbox.hpp>

namespace hutch {

void Slot::post(Task task) {
  const std::scoped_lock lock{mutex_};
  if (open_) {
    sender_(std::move(task));
  }
}

void Slot::close() {
  const std::scoped_lock lock{mutex_};
  open_ = false;
}

Alarm Inbox::at(Deadline due, Slot::Task task) {
  Alarm alarm;
  alarm.task_ = std::make_shared<Slot::Task>(std::move(task));
  alarm.timer_ = reactor_.at(due, [slot = slot_, task = std::weak_ptr{alarm.task_}] {
    slot->post([task] {
      if (const auto alive = task.lock()) {
        std::exchange(*alive, {})();
      }
    });
  });
  return alarm;
}

Alarm Inbox::after(Duration delay, Slot::Task task) {
  return at(deadline_after(delay), std::move(task));
}

}  // namespace hutch
