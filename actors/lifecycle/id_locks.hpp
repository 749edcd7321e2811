#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <unordered_set>

namespace hutch {

class Services;

/// The provider ids that environments are using, as `services.shared<IdLocks>()`. Thread-safe.
class IdLocks {
 public:
  using Lock = std::shared_ptr<void>;

  explicit IdLocks(Services& /*services*/) {}

  /// Waits until the id is free. The result is null if `stop` comes first.
  Lock lock(const std::string& id, const std::stop_token& stop) {
    std::unique_lock guard{mutex_};
    if (!freed_.wait(guard, stop, [&] { return !taken_.contains(id); })) {
      return nullptr;
    }
    taken_.insert(id);
    return {this, [id](IdLocks* locks) { locks->unlock(id); }};
  }

 private:
  void unlock(const std::string& id) {
    const std::scoped_lock guard{mutex_};
    taken_.erase(id);
    freed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable_any freed_;
  std::unordered_set<std::string> taken_;
};

}  // namespace hutch
