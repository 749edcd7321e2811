#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <hutch/supervisor/cluster/node/peer_health.hpp>

namespace hutch::cluster {

/// Where a sandbox is served.
struct Place {
  /// Its actor is null.
  SandboxRef sandbox{};
  std::string node{};
  std::uint64_t epoch = 0;
  /// Set instead of `node` and `epoch` if the sandbox has been destroyed: its last record.
  std::shared_ptr<const SessionRecord> tombstone{};
  /// Set instead of `node` and `epoch` if the session waits for a dead node: the error for its
  /// requests.
  std::optional<Error> waiting{};
};

/// What a search by uid alone gets if etcd has no record of it. No node ever answers this.
Error unknown_uid();

/// Finds the node that serves a session, and has one take the session if it is new or its owner is
/// dead. `hint`, if not empty, is asked first, and if it has the session etcd is not.
void locate(NodeContext& node, PeerHealth& peer_health, Wanted wanted, const std::string& hint,
            Done<Place> done);

}  // namespace hutch::cluster
