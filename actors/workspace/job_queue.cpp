#include <hutch/actors/workspace/job_queue.hpp>

namespace hutch {
namespace {

// How long a job that has been called off may take to say how it ended.
constexpr Duration grace = std::chrono::seconds{5};

}  // namespace

void JobQueue::enqueue(Entry entry) {
  if (waiting_.size() >= max_waiting) {
    return entry.refuse(
        fail(Errc::resource_exhausted, "{} file operations wait already", max_waiting).value());
  }
  waiting_.push_back(std::move(entry));
  advance();
}

void JobQueue::advance() {
  while (running_.size() < max_running && !waiting_.empty()) {
    const auto entry = waiting_.begin();
    running_.splice(running_.end(), waiting_, entry);
    entry->alarm = inbox_.after(context_.step_timeout, [this, entry] {
      call_off(entry, {Errc::timeout, "The operation did not finish within the step timeout"});
    });
    std::exchange(entry->begin, {})(entry);
  }
  if (empty() && when_empty_) {
    std::exchange(when_empty_, {})();
  }
}

void JobQueue::retire(Entries::iterator entry) {
  running_.erase(entry);
  advance();
}

void JobQueue::call_off(Entries::iterator entry, const Error& reason) {
  if (entry->called_off) {
    return;
  }
  entry->called_off = reason;
  entry->pool_job->call_off();
  entry->alarm = inbox_.after(grace, [this, entry] {
    entry->refuse(*entry->called_off);
    retire(entry);
  });
}

void JobQueue::cancel_if(const std::function<bool(const Entry&)>& matches, const Error& reason) {
  std::erase_if(waiting_, [&](const Entry& entry) {
    if (matches(entry)) {
      entry.refuse(reason);
    }
    return matches(entry);
  });
  for (auto entry = running_.begin(); entry != running_.end(); ++entry) {
    if (matches(*entry)) {
      call_off(entry, reason);
    }
  }
}

void JobQueue::cancel(std::uint64_t ticket) {
  cancel_if([&](const Entry& entry) { return entry.ticket == ticket; },
            {Errc::cancelled, "The operation was cancelled"});
}

void JobQueue::cancel_all(const Error& reason) {
  cancel_if([](const Entry& /*entry*/) { return true; }, reason);
}

void JobQueue::when_empty(std::function<void()> task) {
  when_empty_ = std::move(task);
  advance();
}

}  // namespace hutch
