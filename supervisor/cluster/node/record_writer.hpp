#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include <hutch/supervisor/cluster/node/owned_sessions.hpp>

namespace hutch::cluster {

/// Writes this node's sessions to etcd: what `Registrar` asks, within the node's actor.
class RecordWriter {
 public:
  explicit RecordWriter(OwnerContext& context) : context_(context) {}

  /// Registers a new session as this node's. Null if it is not free. It must be the session's turn.
  void claim(const SessionRecord& record, Done<OwnedSessionPtr> done);

  /// The same for a clone or a fork, in its turn.
  void claim_offspring(const SessionRecord& record, Done<void> done);

  /// Has the record reach etcd, however long that takes. Nobody waits for it.
  void on_recorded(const SessionRecord& record);

  /// Writes what a holding has left unwritten.
  void write(const OwnedSessionPtr& owned);

  /// Is done once etcd says that the sandbox has files. Like `erase`, it takes no turn.
  void note_files(const std::string& uid, std::uint64_t epoch, const Done<void>& done);

  /// It takes no turn, since a move that has the turn may be waiting for the sandbox that asks.
  void erase(const std::string& uid, const Done<void>& done);

  /// Whether a write is under way.
  bool busy() const { return writes_ > 0; }

 private:
  void on_offspring_refused(const SessionRecord& record, const Done<void>& done);
  void update(const OwnedSessionPtr& owned, const Turns::Leave& leave);
  void end_write(const OwnedSessionPtr& owned, bool answered);
  void check_erased(const std::string& uid, Done<void> done);

  OwnerContext& context_;
  std::size_t writes_ = 0;
  /// Those whose write failed. Each is here once.
  std::vector<OwnedSessionPtr> postponed_;
  Alarm retry_;
};

}  // namespace hutch::cluster
