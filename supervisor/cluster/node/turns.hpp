#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include <hutch/actors/inbox.hpp>

namespace hutch::cluster {

/// Runs the tasks that change one session's ownership or record one at a time, in order.
class Turns {
 public:
  /// Ends the turn when it is called, or when its last copy goes.
  using Leave = std::function<void()>;
  using Task = std::function<void(Leave)>;

  explicit Turns(Inbox& inbox) : inbox_(inbox) {}

  void take(const std::string& session, Task task);

  /// How many tasks wait for the session's turn.
  std::size_t waiting(const std::string& session) const;

  /// How many sessions have a task under way.
  std::size_t busy() const { return queues_.size(); }

 private:
  void run(const std::string& session, const Task& task);
  void advance(const std::string& session);

  Inbox& inbox_;
  std::unordered_map<std::string, std::deque<Task>> queues_;
};

}  // namespace hutch::cluster
