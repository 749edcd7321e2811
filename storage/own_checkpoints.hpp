#pragma once

#include <map>
#include <mutex>

#include <hutch/storage/checkpoint_backend.hpp>
#include <hutch/storage/state_directory.hpp>

namespace hutch::storage {

/// The checkpoints in the state directory, which no other runtime touches.
class OwnCheckpoints final : public CheckpointBackend {
 public:
  OwnCheckpoints(StateDirectory& state, Warn warn);

  Result<CheckpointInfo> create(CheckpointInfo info, const Fill& fill);

  Result<CheckpointInfo> info(const std::string& name) override;
  Result<Held> hold(const std::string& name) override;
  Result<std::vector<CheckpointInfo>> list() override;
  Result<void> remove(const std::string& name) override;

 private:
  class Entry;
  using Stored = std::shared_ptr<Entry>;

  Result<Stored> find(const std::string& name);
  Result<void> reserve(const CheckpointInfo& info);
  Result<Stored> write(CheckpointInfo info, const Fill& fill);
  Result<void> load();
  Result<void> load_one(const std::filesystem::path& folder);

  StateDirectory& state_;
  const Warn warn_;
  const std::filesystem::path root_;
  std::mutex mutex_;
  bool loaded_ = false;
  /// A null entry reserves the name of a checkpoint that is being written.
  std::map<std::string, Stored> by_name_;
};

}  // namespace hutch::storage
