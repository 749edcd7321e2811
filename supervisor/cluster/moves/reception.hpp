#pragma once

#include <cstddef>

#include <hutch/supervisor/cluster/moves/offer.hpp>
#include <hutch/supervisor/custody.hpp>

namespace hutch::cluster {

/// Takes in the sessions that draining nodes offer. It lives in the node's actor.
class Reception {
 public:
  Reception(Parts& parts, Ownership& ownership)
      : parts_(parts), ownership_(ownership), custody_(parts.local) {}

  /// Fails if this node takes no more sessions.
  Result<void> check_room() const;

  /// Stores the session with its files, and then makes it this node's in etcd. After a failure,
  /// nothing of it is left here.
  void take(Offer offer, Done<void> done);

 private:
  struct Visit;
  using VisitPtr = std::shared_ptr<Visit>;

  Result<void> check_open() const;
  void check_offer(const VisitPtr& visit);
  void fetch(const VisitPtr& visit);
  void admit(const VisitPtr& visit, std::shared_ptr<ScratchDirectory> tree);
  void hand_over(const VisitPtr& visit);
  void settle(const VisitPtr& visit, bool was_handed_over);
  /// `reason` is the answer, unless one has been given.
  void end(const VisitPtr& visit, const Error& reason);

  Parts& parts_;
  Ownership& ownership_;
  Custody custody_;
  std::size_t arriving_ = 0;
};

}  // namespace hutch::cluster
