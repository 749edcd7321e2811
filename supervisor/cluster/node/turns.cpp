#include <hutch/supervisor/cluster/node/turns.hpp>

namespace hutch::cluster {

void Turns::take(const std::string& session, Task task) {
  const auto [queue, is_free] = queues_.try_emplace(session);
  is_free ? run(session, task) : queue->second.push_back(std::move(task));
}

std::size_t Turns::waiting(const std::string& session) const {
  const auto queue = queues_.find(session);
  return queue == queues_.end() ? 0 : queue->second.size();
}

void Turns::run(const std::string& session, const Task& task) {
  const auto ended =
      inbox_.expect<void>([this, session](const Result<void>& /*left*/) { advance(session); });
  task([ended] { ended({}); });
}

void Turns::advance(const std::string& session) {
  auto& queue = queues_.at(session);
  if (queue.empty()) {
    queues_.erase(session);
    return;
  }
  const auto task = std::move(queue.front());
  queue.pop_front();
  run(session, task);
}

}  // namespace hutch::cluster
