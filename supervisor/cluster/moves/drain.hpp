#pragma once

#include <cstddef>

#include <hutch/supervisor/cluster/moves/archives.hpp>

namespace hutch::cluster {

/// Moves all of this node's sessions to the others, and returns how many. If any session stays, it
/// fails once all the rest are moved. It runs in the node's actor.
Task<Result<std::size_t>> drain_node(NodeContext& context, Ownership& ownership,
                                     OutgoingArchives& archives);

}  // namespace hutch::cluster
