#pragma once

#include <string>
#include <vector>

#include <hutch/supervisor/cluster/node/scribe.hpp>
#include <hutch/supervisor/custody.hpp>

namespace hutch::cluster {

/// Takes sessions into this node's ownership, and has the local supervisor build their sandboxes.
class Custodian {
 public:
  Custodian(Estate& estate, Scribe& scribe)
      : estate_(estate), scribe_(scribe), custody_(estate.parts.local) {}

  /// The wanted session's holding, which is claimed or taken over if it is free. `moved_away()` if
  /// it is another's, `waits_for_node()` if only its dead owner has its files, and `no_room()` if
  /// this node takes no more.
  void acquire(Wanted wanted, Done<HoldingPtr> done);

  /// Whether requests can be sent to the holding's sandbox.
  static bool is_loaded(const Holding& holding);

  /// Makes that so. `moved_away()` if the session is lost meanwhile.
  void load(const HoldingPtr& holding, Done<void> done);

  /// Asks etcd, until it answers, who owns the session. Null if another does, or none.
  void recheck(const std::string& session, std::function<void(HoldingPtr)> then);

 private:
  void act(const Wanted& wanted, std::optional<SessionEntry> entry, const Done<HoldingPtr>& done);
  void consider_takeover(const SessionEntry& entry, const Done<HoldingPtr>& done);
  void take_over_if_forgotten(const SessionEntry& entry, const Done<HoldingPtr>& done);
  void take_over_if_able(const SessionEntry& entry, bool forgotten, const Done<HoldingPtr>& done);
  Result<void> check_patience() const;
  Result<Done<HoldingPtr>> reserve_room(Done<HoldingPtr> done);
  void claim(const Wanted& wanted, const Done<HoldingPtr>& done);
  void take_over(const SessionEntry& entry, const Done<HoldingPtr>& done);
  void take_over_from_silent(const SessionEntry& entry, const Done<HoldingPtr>& done);
  void withdraw(const HoldingPtr& holding);
  void find_checkpoint(const std::string& uid, std::uint64_t epoch,
                       Done<std::optional<CheckpointInfo>> done);
  void admit(const HoldingPtr& holding, Arrival arrival, const CheckpointInfo& checkpoint = {});
  void end_load(const HoldingPtr& holding, Result<SandboxRef> loaded);

  Estate& estate_;
  Scribe& scribe_;
  Custody custody_;
  /// Claims and takeovers under way, which count against the node's capacity.
  std::size_t arriving_ = 0;
  std::vector<std::function<void()>> postponed_;
  Alarm retry_;
};

}  // namespace hutch::cluster
