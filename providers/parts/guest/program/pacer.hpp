#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <thread>

namespace hutch::guest {

/// The guest is outside its sandbox's cgroups, so commands could get around a limit on CPUs by
/// having it answer calls. This holds that work to the same share of the time.
class Pacer {
 public:
  /// `share` is in thousandths of a core. Zero is no limit.
  explicit Pacer(std::uint64_t share) : share_(share) {}

  /// Comes before a piece of work, and sleeps if the earlier ones have used the share up.
  void begin() {
    if (share_ != 0) {
      std::this_thread::sleep_for(std::min(earned_at_ - Clock::now() - burst, longest_sleep));
      began_ = Clock::now();
    }
  }

  void end() {
    if (share_ != 0) {
      const auto now = Clock::now();
      earned_at_ = std::max(earned_at_, began_) + (now - began_) * 1000 / static_cast<long>(share_);
      // Most of a long wait is for a busy machine, and should not be paid for many times over.
      earned_at_ = std::min(earned_at_, now + burst + longest_sleep);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr Clock::duration burst = std::chrono::milliseconds{100};
  /// The guest must also heed its fence and its runtime.
  static constexpr Clock::duration longest_sleep = std::chrono::milliseconds{50};

  std::uint64_t share_;
  Clock::time_point began_;
  /// When the work so far will have been within the share.
  Clock::time_point earned_at_;
};

}  // namespace hutch::guest
