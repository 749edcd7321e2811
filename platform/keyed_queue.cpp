#include <deque>
#include <mutex>
#include <unordered_map>
#include <utility>

#include <hutch/platform/awaited.hpp>
#include <hutch/platform/keyed_queue.hpp>

namespace hutch {

class KeyedQueue::Lines : public std::enable_shared_from_this<Lines> {
 public:
  struct Waiter {
    std::function<void(Turn)> on_turn{};
    /// Identifies a waiter that may leave.
    const void* owner = nullptr;
  };

  struct Line {
    std::deque<Waiter> waiters{};
    bool is_free = false;
    /// Whether a thread is in `pass_on` for this key.
    bool is_passing = false;
  };

  void enter(const std::string& key, Waiter waiter) {
    std::unique_lock lock{mutex};
    if (const auto [line, is_free] = by_key.try_emplace(key); !is_free) {
      line->second.waiters.push_back(std::move(waiter));
      return;
    }
    lock.unlock();
    waiter.on_turn(turn_for(key));
  }

  void leave(const std::string& key, const void* owner) {
    const std::scoped_lock lock{mutex};
    if (const auto line = by_key.find(key); line != by_key.end()) {
      std::erase_if(line->second.waiters,
                    [owner](const Waiter& waiter) { return waiter.owner == owner; });
    }
  }

  std::mutex mutex;
  /// Has an entry for each key that is taken.
  std::unordered_map<std::string, Line> by_key;

 private:
  Turn turn_for(const std::string& key) {
    return {this, [self = shared_from_this(), key](Lines* /*lines*/) { self->pass_on(key); }};
  }

  // A waiter may drop its turn at once. The loop then goes on, so that the stack does not grow.
  void pass_on(const std::string& key) {
    std::unique_lock lock{mutex};
    auto& line = by_key.at(key);
    line.is_free = true;
    if (std::exchange(line.is_passing, true)) {
      return;
    }
    while (std::exchange(line.is_free, false)) {
      if (line.waiters.empty()) {
        by_key.erase(key);
        return;
      }
      auto on_turn = std::move(line.waiters.front().on_turn);
      line.waiters.pop_front();
      lock.unlock();
      std::exchange(on_turn, {})(turn_for(key));
      lock.lock();
    }
    line.is_passing = false;
  }
};

KeyedQueue::KeyedQueue() : lines_(std::make_shared<Lines>()) {}

void KeyedQueue::enter(const std::string& key, std::function<void(Turn)> on_turn) {
  lines_->enter(key, {.on_turn = std::move(on_turn)});
}

KeyedQueue::Turn KeyedQueue::wait(const std::string& key, const std::stop_token& stop) {
  const auto awaited = std::make_shared<Awaited<Turn>>();
  lines_->enter(key, {[awaited](Turn turn) { awaited->give(std::move(turn)); }, awaited.get()});
  auto turn = awaited->wait(stop);
  if (!turn) {
    lines_->leave(key, awaited.get());
  }
  return std::move(turn).value_or(nullptr);
}

std::size_t KeyedQueue::waiting(const std::string& key) const {
  const std::scoped_lock lock{lines_->mutex};
  const auto line = lines_->by_key.find(key);
  return line == lines_->by_key.end() ? 0 : line->second.waiters.size();
}

std::size_t KeyedQueue::taken() const {
  const std::scoped_lock lock{lines_->mutex};
  return lines_->by_key.size();
}

}  // namespace hutch
