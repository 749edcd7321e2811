#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include <hutch/supervisor/cluster/node/session_claimer.hpp>

namespace hutch::cluster {

/// With each new lease, compares what the node has with what etcd says that it owns. It gives up
/// what it has lost, and registers the sessions that it had before it joined.
class Reconciler {
 public:
  /// `on_checked` is called when `LeaseState::checked_term` has caught up, or could not this time.
  Reconciler(OwnerContext& context, SessionClaimer& claimer, RecordWriter& writer,
             Done<void> on_checked)
      : context_(context),
        claimer_(claimer),
        writer_(writer),
        local_sessions_(context.node.local),
        on_checked_(std::move(on_checked)) {}

  /// Begins a check, unless one is under way or none is due.
  void check();

 private:
  void read_page(std::string after);
  void compare(const std::vector<SessionRecord>& stored);
  void examine_next();
  void examine(const SessionRecord& record, const Done<void>& done);
  void enrol(SessionRecord record, const Done<void>& done);
  void give_up(const SessionRecord& record, const Done<void>& done);
  void finish(const Result<void>& outcome);

  OwnerContext& context_;
  SessionClaimer& claimer_;
  RecordWriter& writer_;
  LocalSessions local_sessions_;
  Done<void> on_checked_;

  bool checking_ = false;
  std::uint64_t term_ = 0;
  /// By uid: what etcd says that this node owns.
  std::unordered_map<std::string, SessionEntry> listed_;
  /// What is here, and was not listed.
  std::vector<SessionRecord> doubtful_;
  std::size_t examining_ = 0;
  Result<void> outcome_;
};

}  // namespace hutch::cluster
