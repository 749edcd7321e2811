#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <hutch/messages/workspace.hpp>

namespace hutch {

class Services;

/// The most checkpoints that one runtime keeps.
inline constexpr std::size_t max_checkpoints = 100000;

/// A checkpoint whose files stay in place while this lives, even if it is removed meanwhile.
/// The last holder of a removed one deletes its files, which blocks.
struct HeldCheckpoint {
  CheckpointInfo info{};
  /// What the provider's `save` wrote.
  std::filesystem::path directory{};
};

/// A runtime's checkpoints, as `services.shared<CheckpointStore>()`. Thread-safe; calls block.
class CheckpointStore {
 public:
  using Fill = std::function<Result<void>(const std::filesystem::path& empty_directory)>;

  explicit CheckpointStore(Services& services);
  ~CheckpointStore();

  /// Has `fill` write the tree, and publishes it atomically under `info.name`, which is any text
  /// up to 256 bytes and must be free. Sets `info.size`, and `info.created_at` if it is unset.
  Result<CheckpointInfo> create(CheckpointInfo info, const Fill& fill);

  Result<std::shared_ptr<const HeldCheckpoint>> hold(const std::string& name);

  /// Oldest first.
  Result<std::vector<CheckpointInfo>> list();

  Result<void> remove(const std::string& name);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hutch
