#include <sys/statvfs.h>

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <vector>

#include <hutch/providers/parts/limits/disk_gauge.hpp>
#include <hutch/providers/services.hpp>

namespace hutch {

class DiskGauge::State : public std::enable_shared_from_this<State> {
 public:
  struct Alarm {
    std::uint64_t level = 0;
    std::function<void()> ring{};
  };

  explicit State(Services& services)
      : reactor_(services.reactor()), path_(services.state().path()) {}

  // These two need `mutex`.
  std::uint64_t read() {
    if (struct statvfs disk{}; ::statvfs(path_.c_str(), &disk) == 0) {
      const std::uint64_t free = disk.f_bfree * disk.f_frsize;
      fallen_ += std::max(std::exchange(free_, free), free) - free;
    }
    return fallen_;
  }

  /// Sees that it looks again before a fast writer could get far past `level`.
  void look_in_time_for(std::uint64_t level) {
    constexpr std::uint64_t bytes_per_millisecond = 4 << 20;
    const auto left = level - std::min(level, fallen_);
    const Duration wait{std::clamp<std::uint64_t>(left / bytes_per_millisecond, 20, 1000)};
    if (const auto due = deadline_after(wait); due < due_) {
      due_ = due;
      timer_ = reactor_.at(due, [weak = weak_from_this()] {
        if (const auto self = weak.lock()) {
          self->look();
        }
      });
    }
  }

  std::mutex mutex;
  std::map<const void*, Alarm> alarms;

 private:
  void look() {
    std::vector<std::function<void()>> due;
    std::unique_lock lock{mutex};
    due_ = Deadline::max();
    const auto reading = read();
    auto nearest = std::numeric_limits<std::uint64_t>::max();
    std::erase_if(alarms, [&](const auto& entry) {
      const Alarm& alarm = entry.second;
      if (reading > alarm.level) {
        due.push_back(alarm.ring);
        return true;
      }
      nearest = std::min(nearest, alarm.level);
      return false;
    });
    if (!alarms.empty()) {
      look_in_time_for(nearest);
    }
    lock.unlock();
    for (const auto& ring : due) {
      ring();
    }
  }

  Reactor& reactor_;
  const std::filesystem::path path_;
  std::uint64_t free_ = 0;
  std::uint64_t fallen_ = 0;
  Deadline due_ = Deadline::max();
  Reactor::Timer timer_;
};

DiskGauge::DiskGauge(Services& services) : state_(std::make_shared<State>(services)) {}

std::uint64_t DiskGauge::read() {
  const std::scoped_lock lock{state_->mutex};
  return state_->read();
}

void DiskGauge::set_alarm(const void* owner, std::uint64_t level, std::function<void()> ring) {
  const std::scoped_lock lock{state_->mutex};
  state_->alarms[owner] = {.level = level, .ring = std::move(ring)};
  state_->look_in_time_for(level);
}

void DiskGauge::clear_alarm(const void* owner) {
  const std::scoped_lock lock{state_->mutex};
  state_->alarms.erase(owner);
}

}  // namespace hutch
