#include <algorithm>

#include <hutch/frontends/e2b/codecs/signers.hpp>

namespace hutch::e2b {

void Signers::remember(const std::string& uid) {
  std::erase(recent_, uid);
  recent_.push_front(uid);
  recent_.resize(std::min(recent_.size(), max_recent));
}

std::optional<Duration> Signers::take_turn(Deadline now) {
  const auto turn = std::max(now, next_turn_);
  if (turn - now > max_wait) {
    return std::nullopt;
  }
  next_turn_ = turn + spacing * cost_;
  return std::chrono::ceil<Duration>(turn - now);
}

}  // namespace hutch::e2b
