#include <hutch/actors/inbox.hpp>

namespace hutch {

Alarm Inbox::at(Deadline due, MailboxHandle::Job task) {
  Alarm alarm;
  alarm.task_ = std::make_shared<MailboxHandle::Job>(std::move(task));
  alarm.timer_ = reactor_.at(due, [mailbox = mailbox_, task = std::weak_ptr{alarm.task_}] {
    mailbox->post([task] {
      if (const auto alive = task.lock()) {
        std::exchange(*alive, {})();
      }
    });
  });
  return alarm;
}

Alarm Inbox::after(Duration delay, MailboxHandle::Job task) {
  return at(deadline_after(delay), std::move(task));
}

}  // namespace hutch
