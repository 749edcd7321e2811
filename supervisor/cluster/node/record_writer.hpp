#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <hutch/platform/task_set.hpp>
#include <hutch/supervisor/cluster/node/owned_sessions.hpp>

namespace hutch::cluster {

/// Writes this node's sessions to etcd: what `Registrar` asks, within the node's actor.
class RecordWriter {
 public:
  explicit RecordWriter(OwnerContext& context) : context_(context) {}

  /// Records a new session as this node's, and returns null if it is not free. The caller must
  /// have the session's turn.
  Task<Result<OwnedSessionPtr>> claim(SessionRecord record);

  /// Claims the session of a clone or a fork. It takes the session's turn itself.
  Task<Result<void>> claim_clone(SessionRecord record);

  /// Has the record reach etcd, however long that takes. Nobody waits for it.
  void on_recorded(const SessionRecord& record);

  /// Writes the session's record, if etcd does not have the latest.
  void write(const OwnedSessionPtr& owned);

  /// Ends once etcd says that the sandbox has files. Like `erase`, it bypasses the session's queue.
  Task<Result<void>> note_files(std::string uid, std::uint64_t epoch);

  /// Deletes the etcd record, bypassing the session's queue. A move at its head may be waiting for
  /// this sandbox, which would deadlock.
  Task<Result<void>> erase(std::string uid);

  /// Whether a write is under way.
  bool busy() const { return writes_ > 0; }

 private:
  Task<> write_until_current(OwnedSessionPtr owned);
  Task<Result<void>> write_once(OwnedSessionPtr owned);
  Task<Result<void>> erase_once(OwnedSessionPtr owned);

  OwnerContext& context_;
  std::size_t writes_ = 0;
  TaskSet tasks_;
};

}  // namespace hutch::cluster
