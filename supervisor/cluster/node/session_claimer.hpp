#pragma once

#include <string>
#include <vector>

#include <hutch/supervisor/cluster/node/record_writer.hpp>
#include <hutch/supervisor/local_sessions.hpp>

namespace hutch::cluster {

/// Takes sessions into this node's ownership, and has the local supervisor build their sandboxes.
class SessionClaimer {
 public:
  SessionClaimer(OwnerContext& context, RecordWriter& writer)
      : context_(context), writer_(writer), local_sessions_(context.node.local) {}

  /// The wanted session's holding, which is claimed or taken over if it is free. `moved_away()` if
  /// it is another's, `waits_for_node()` if only its dead owner has its files, and `no_room()` if
  /// this node takes no more.
  void acquire(Wanted wanted, Done<OwnedSessionPtr> done);

  /// Whether requests can be sent to the holding's sandbox.
  static bool is_loaded(const OwnedSession& owned);

  /// Makes that so. `moved_away()` if the session is lost meanwhile.
  void load(const OwnedSessionPtr& owned, Done<void> done);

  /// Asks etcd, until it answers, who owns the session. Null if another does, or none.
  void recheck(const std::string& session, std::function<void(OwnedSessionPtr)> then);

 private:
  void act(const Wanted& wanted, std::optional<SessionEntry> entry,
           const Done<OwnedSessionPtr>& done);
  void consider_takeover(const SessionEntry& entry, const Done<OwnedSessionPtr>& done);
  void take_over_if_forgotten(const SessionEntry& entry, const Done<OwnedSessionPtr>& done);
  void take_over_if_able(const SessionEntry& entry, bool forgotten,
                         const Done<OwnedSessionPtr>& done);
  Result<void> check_patience() const;
  Result<Done<OwnedSessionPtr>> reserve_room(Done<OwnedSessionPtr> done);
  void claim(const Wanted& wanted, const Done<OwnedSessionPtr>& done);
  void take_over(const SessionEntry& entry, const Done<OwnedSessionPtr>& done);
  void take_over_from_silent(const SessionEntry& entry, const Done<OwnedSessionPtr>& done);
  void withdraw(const OwnedSessionPtr& owned);
  void find_checkpoint(const std::string& uid, std::uint64_t epoch,
                       Done<std::optional<CheckpointInfo>> done);
  void admit(const OwnedSessionPtr& owned, Arrival arrival, const CheckpointInfo& checkpoint = {});
  void end_load(const OwnedSessionPtr& owned, Result<SandboxRef> loaded);

  OwnerContext& context_;
  RecordWriter& writer_;
  LocalSessions local_sessions_;
  /// Claims and takeovers under way, which count against the node's capacity.
  std::size_t arriving_ = 0;
  std::vector<std::function<void()>> postponed_;
  Alarm retry_;
};

}  // namespace hutch::cluster
