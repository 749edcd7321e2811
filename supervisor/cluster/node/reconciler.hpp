#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include <hutch/platform/task_set.hpp>
#include <hutch/supervisor/cluster/node/session_claimer.hpp>

namespace hutch::cluster {

/// With each new lease, compares what the node has with what etcd says that it owns. It gives up
/// what it has lost, and claims the sessions that it had before it joined.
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
  /// What etcd says that this node owns, by uid.
  using Entries = std::unordered_map<std::string, SessionEntry>;
  using Records = std::vector<SessionRecord>;

  Task<Result<void>> reconcile();
  /// Returns the sessions on which etcd and this node disagree.
  Records compare(const Entries& listed, const Records& stored);
  Task<Result<void>> examine_each(Records& doubtful);
  Task<Result<void>> examine(SessionRecord record);

  OwnerContext& context_;
  SessionClaimer& claimer_;
  RecordWriter& writer_;
  LocalSessions local_sessions_;
  Done<void> on_checked_;

  bool checking_ = false;
  TaskSet tasks_;
};

}  // namespace hutch::cluster
