#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <hutch/platform/task_set.hpp>
#include <hutch/supervisor/cluster/node/record_writer.hpp>
#include <hutch/supervisor/local_sessions.hpp>

namespace hutch::cluster {

/// Takes sessions into this node's ownership, and has the local supervisor build their sandboxes.
class SessionClaimer {
 public:
  SessionClaimer(OwnerContext& context, RecordWriter& writer)
      : context_(context), writer_(writer), local_sessions_(context.node.local) {}

  /// Gives the wanted session, which is claimed or taken over if it is free. `moved_away()` if
  /// it is another's, `waits_for_node()` if only its dead owner has its files, and `no_room()` if
  /// this node takes no more.
  void acquire(Wanted wanted, Done<OwnedSessionPtr> done);

  /// Whether requests can be sent to the session's sandbox.
  static bool is_loaded(const OwnedSession& owned);

  /// Has the sandbox built unless it is loaded. `moved_away()` if the session is lost meanwhile.
  void load(const OwnedSessionPtr& owned, Done<void> done);

  /// Asks etcd, until it answers, who owns the session. Null if another does, or none.
  Task<OwnedSessionPtr> recheck(std::string session);

 private:
  /// Counts a session against the node's capacity for as long as it is kept.
  using Reservation = std::shared_ptr<void>;

  OwnedSessionPtr already_owned(const Wanted& wanted) const;
  Task<Result<OwnedSessionPtr>> acquire_in_turn(Wanted wanted);
  Task<Result<OwnedSessionPtr>> claim(Wanted wanted);
  Task<Result<Reservation>> prepare_takeover(SessionEntry entry);
  Task<Result<OwnedSessionPtr>> take_over(SessionEntry entry);
  Task<Result<void>> check_owner_is_silent(std::string id);
  Result<void> check_patience() const;
  Result<Reservation> reserve_room();
  Task<Result<SandboxRef>> build(OwnedSessionPtr owned);
  Later<Result<std::optional<CheckpointInfo>>> find_checkpoint(const std::string& uid,
                                                               std::uint64_t epoch) const;
  void end_load(const OwnedSessionPtr& owned, Result<SandboxRef> loaded);

  OwnerContext& context_;
  RecordWriter& writer_;
  LocalSessions local_sessions_;
  /// Claims and takeovers under way, which count against the node's capacity.
  std::size_t arriving_ = 0;
  TaskSet tasks_;
};

}  // namespace hutch::cluster
