#pragma once

#include <hutch/messages/session.hpp>
#include <hutch/platform/channel.hpp>

namespace hutch {

/// How a node's sandboxes keep their sessions' records in the cluster's etcd. It hears only of
/// records with an epoch, and must check that this node owns that epoch. Actors call it, so no call
/// may block; `done` may be called from any thread.
class Registrar {
 public:
  virtual ~Registrar() = default;

  /// Registers a clone or a fork before it is built. A failure is the caller's answer.
  virtual void claim(const SessionRecord& record, Done<void> done) = 0;

  /// Reports a record that is new on this node or has changed. One sandbox's changes come in order.
  virtual void on_recorded(const SessionRecord& record) = 0;

  /// Comes before a sandbox first gets files, and is done once etcd says that it has some.
  /// Otherwise another node could take it for one that has nothing to lose.
  virtual void note_files(const SessionRecord& record, Done<void> done) = 0;

  /// Comes before every destroy, an expiry's too, and after a clone or a fork has failed. If it
  /// fails, the sandbox stays as it is. It must succeed for a uid that has been erased before.
  virtual void erase(const SessionRecord& record, Done<void> done) = 0;
};

/// The answer of a sandbox that has left this node, to a request that it has not begun. Compare
/// with `==`; such a request may be sent again.
inline Error moved_away() {
  return {.code = Errc::node_unavailable,
          .message = "The sandbox has moved to another node",
          .cause = Errc::not_found};
}

}  // namespace hutch
