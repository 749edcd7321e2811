#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

namespace hutch {

/// Gives each key to one caller at a time, in the order in which they asked. Thread-safe.
class KeyedQueue {
 public:
  /// The caller has the key until the last copy of this is gone. It may outlive the queue.
  using Turn = std::shared_ptr<void>;

  KeyedQueue();

  /// Calls `on_turn` at once if the key is free, and otherwise on the thread that frees it.
  void enter(const std::string& key, std::function<void(Turn)> on_turn);

  /// Blocks until the key is this caller's. Null if `stop` comes first.
  Turn wait(const std::string& key, const std::stop_token& stop);

  /// How many callers wait for the key, besides the one that has it.
  std::size_t waiting(const std::string& key) const;

  /// How many keys are taken.
  std::size_t taken() const;

 private:
  class Lines;
  std::shared_ptr<Lines> lines_;
};

}  // namespace hutch
