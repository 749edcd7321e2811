#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <hutch/storage/checkpoint_backend.hpp>

namespace hutch {

class StateDirectory;

/// A runtime's checkpoints: those in its state directory,
/// in its checkpoint directory and on other nodes, looked for in that order. Thread-safe; calls
/// block. It never removes one unasked.
class CheckpointStore {
 public:
  using Fill = CheckpointBackend::Fill;

  /// `shared_directory` may be empty.
  CheckpointStore(StateDirectory& state, const std::filesystem::path& shared_directory,
                  const Warn& warn);
  ~CheckpointStore();

  /// Has `fill` write the tree, and publishes it atomically under `info.name`, which is any text
  /// up to 256 bytes and must be free. Sets `info.size`, and `info.created_at` if it is unset.
  Result<CheckpointInfo> create(CheckpointInfo info, const Fill& fill);

  Result<CheckpointInfo> info(const std::string& name);

  Result<std::shared_ptr<const HeldCheckpoint>> hold(const std::string& name);

  /// Oldest first.
  Result<std::vector<CheckpointInfo>> list();

  Result<void> remove(const std::string& name);

  /// The checkpoint that the sandbox `uid` starts from when it is taken over, and `epoch` begins:
  /// its newest in the checkpoint directory that is not superseded. Call it once the takeover is
  /// won, since nothing that an earlier epoch writes from then on is ever picked.
  Result<std::optional<CheckpointInfo>> newest_for_takeover(const std::string& uid,
                                                            std::uint64_t epoch);

  /// The checkpoints in the state directory, which other nodes cannot read by themselves.
  CheckpointBackend& own();

  /// Adds the other nodes' own checkpoints, or with null takes them away.
  void set_remote(std::shared_ptr<CheckpointBackend> remote);

 private:
  class Backends;
  std::unique_ptr<Backends> backends_;
};

}  // namespace hutch
