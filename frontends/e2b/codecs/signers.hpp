#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>

#include <hutch/messages/time.hpp>

namespace hutch::e2b {

/// A signed URL names no sandbox, so its signer must be searched for among all of them, and anyone
/// can ask for that. This spares most searches, and spaces the others out.
class Signers {
 public:
  static constexpr std::size_t max_recent = 32;
  /// Searching takes at most one part in so many of the time.
  static constexpr int spacing = 10;
  static constexpr Duration max_wait = std::chrono::seconds{10};

  /// The uids to try before any search.
  const std::deque<std::string>& recent() const { return recent_; }
  void remember(const std::string& uid);

  /// How long a search must wait. Nothing if too many wait already.
  std::optional<Duration> take_turn(Deadline now);

  /// Tells how long a search took.
  void searched(Deadline::duration cost) { cost_ = cost; }

 private:
  std::deque<std::string> recent_;
  Deadline next_turn_{};
  Deadline::duration cost_ = Duration{1};
};

}  // namespace hutch::e2b
