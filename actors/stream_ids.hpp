#pragma once

#include <hutch/messages/fail.hpp>
#include <hutch/messages/requests.hpp>

namespace hutch {

/// Numbers one actor's streams, or its subscriptions. In a cluster a handle outlives the actor, so
/// the numbers follow from where its pids begin, which no other actor of the session shares.
class StreamIds {
 public:
  explicit StreamIds(Pid pid_base) : base_(pid_base << 20), last_(base_) {}

  StreamId next() { return ++last_; }
  StreamId last() const { return last_; }

  /// Fails for a number that another of the session's actors gave out.
  Result<void> check_own(StreamId id) const {
    if (id < base_ || id > last_) {
      return fail(Errc::sandbox_lost, "The sandbox has ended or moved since this was opened");
    }
    return {};
  }

 private:
  StreamId base_;
  StreamId last_;
};

}  // namespace hutch
