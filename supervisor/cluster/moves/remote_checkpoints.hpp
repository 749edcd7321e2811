#pragma once

#include <hutch/supervisor/cluster/moves/archives.hpp>

namespace hutch::cluster {

/// The checkpoints in the other nodes' state directories, for a cluster that shares no directory.
/// One that is held is a copy, which goes with its holder.
std::shared_ptr<CheckpointBackend> remote_checkpoints(NodeContext& context);

/// Answers another node's call about this one's checkpoints, in the node's actor.
void serve_checkpoint_call(NodeContext& context, OutgoingArchives& archives,
                           const std::string& peer, const Record& call,
                           const Done<std::string>& done);

}  // namespace hutch::cluster
