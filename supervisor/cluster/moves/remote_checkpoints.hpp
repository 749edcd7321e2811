#pragma once

#include <hutch/supervisor/cluster/moves/archives.hpp>

namespace hutch::cluster {

/// The checkpoints in the other nodes' state directories, for a cluster that shares no directory.
/// One that is held is a copy, which goes with its holder.
class RemoteCheckpoints final : public CheckpointBackend {
 public:
  explicit RemoteCheckpoints(NodeContext& context)
      : client_(context), services_(context.services), self_(context.id) {}

  Result<CheckpointInfo> info(const std::string& name) override;
  Result<Held> hold(const std::string& name) override;
  /// Leaves out the nodes that do not answer.
  Result<std::vector<CheckpointInfo>> list() override;
  Result<void> remove(const std::string& name) override;

 private:
  struct Asked {
    Peer peer;
    BlockingNodeClient::Expected<std::string> answer;
  };

  struct Located {
    Peer peer{};
    CheckpointInfo info{};
  };

  Result<std::vector<Asked>> ask_all(const Record& call) const;
  Result<Located> locate(const std::string& name) const;

  BlockingNodeClient client_;
  Services& services_;
  std::string self_;
};

/// Answers another node's call about this one's checkpoints, in the node's actor.
void serve_checkpoint_call(NodeContext& context, OutgoingArchives& archives,
                           const std::string& peer, const Record& call,
                           const Done<std::string>& done);

}  // namespace hutch::cluster
