#pragma once

#include <cstddef>

#include <hutch/supervisor/cluster/moves/offer.hpp>
#include <hutch/supervisor/local_sessions.hpp>

namespace hutch::cluster {

/// Takes in the sessions that draining nodes offer. It lives in the node's actor.
class MoveReceiver {
 public:
  MoveReceiver(NodeContext& context, Ownership& ownership)
      : context_(context), ownership_(ownership), local_sessions_(context.local) {}

  /// Fails if this node takes no more sessions.
  Result<void> check_room() const;

  /// Stores the session with its files, and then makes it this node's in etcd. After a failure,
  /// nothing of it is left here.
  void take(Offer offer, Done<void> done);

 private:
  struct IncomingMove;
  using VisitPtr = std::shared_ptr<IncomingMove>;

  Result<void> check_open() const;
  void check_offer(const VisitPtr& visit);
  void fetch(const VisitPtr& visit);
  void admit(const VisitPtr& visit, std::shared_ptr<ScratchDirectory> tree);
  void hand_over(const VisitPtr& visit);
  void settle(const VisitPtr& visit, bool was_handed_over);
  /// `reason` is the answer, unless one has been given.
  void end(const VisitPtr& visit, const Error& reason);

  NodeContext& context_;
  Ownership& ownership_;
  LocalSessions local_sessions_;
  std::size_t arriving_ = 0;
};

}  // namespace hutch::cluster
