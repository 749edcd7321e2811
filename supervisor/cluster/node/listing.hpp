#pragma once

#include <vector>

#include <hutch/supervisor/cluster/node/owned_sessions.hpp>
#include <hutch/supervisor/cluster/node/peer_health.hpp>

namespace hutch::cluster {

using Listed = std::vector<SandboxInfo>;

/// The sandboxes that this node owns.
void list_own(OwnerContext& context, Done<Listed> done);

/// Lists every node's sandboxes. Those of a node that does not answer are as etcd has them, with
/// the status `error`.
Task<Result<Listed>> list_cluster(NodeContext& node, PeerHealth& peer_health);

}  // namespace hutch::cluster
