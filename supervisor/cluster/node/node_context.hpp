#pragma once

#include <functional>
#include <string>
#include <vector>

#include <hutch/actors/inbox.hpp>
#include <hutch/messages/protocol/wire.hpp>
#include <hutch/providers/services.hpp>

namespace hutch::cluster {

class Directory;
class Peers;

/// What moving a session needs of the node that owns it, or is to.
class Ownership {
 public:
  virtual ~Ownership() = default;

  /// The uids of the sessions that this node owns.
  virtual std::vector<std::string> owned() const = 0;

  /// Runs `task` when nothing else changes who owns `session` here, and keeps all else from doing
  /// so until the task calls the function that it is given, or drops it.
  virtual void in_turn(const std::string& session,
                       std::function<void(std::function<void()> leave)> task) = 0;

  /// Has new requests for an owned sandbox wait, and waits up to `grace` for those under way.
  /// From then on the node does not write the session's record. `settle` ends that.
  virtual void hold(const std::string& uid, Duration grace, Done<void> done) = 0;

  /// Asks etcd who owns the session, until it answers, and says whether this node does. If so, the
  /// node serves it; if not, the requests that wait go to the owner. It deletes no file. Both ends
  /// of a move call it, in their turn, whatever came of the move.
  virtual void settle(const std::string& session, Done<bool> done) = 0;
};

/// What the parts of the node's actor share. They all run in that actor, and so need no lock.
struct NodeContext {
  caf::actor_system& system;
  Inbox& inbox;
  Services& services;
  Directory& directory;
  Peers& peers;
  /// The supervisor of this node's own sandboxes.
  SupervisorActor local{};
  /// This node's id. Empty for a client.
  std::string id{};
  Duration takeover_time{};
};

}  // namespace hutch::cluster
