#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/workspace.hpp>
#include <hutch/storage/saved_layer.hpp>

namespace hutch {

/// The most checkpoints that one place keeps. A superseded one is taken even then.
inline constexpr std::size_t max_checkpoints = 100000;

/// A checkpoint whose files stay in place while this lives, even if it is removed meanwhile.
/// The last holder of a removed one deletes its files, which blocks.
struct HeldCheckpoint {
  CheckpointInfo info{};
  /// What the provider's `save` wrote, or else the topmost layer.
  std::filesystem::path directory{};
  /// Its files as layers. A copy that was fetched from another node has none.
  SavedLayers layers{};
};

/// Is told of damage that is passed over, such as a checkpoint that cannot be read.
using Warn = std::function<void(std::string_view)>;

/// A place that holds checkpoints. Thread-safe; calls block. A name that it lacks is `not_found`.
class CheckpointBackend {
 public:
  using Held = std::shared_ptr<const HeldCheckpoint>;
  using Fill = std::function<Result<void>(const std::filesystem::path& empty_directory)>;
  /// Writes a checkpoint into its empty folder, and returns the description with its size.
  using FillFolder =
      std::function<Result<CheckpointInfo>(const std::filesystem::path& folder, CheckpointInfo)>;

  virtual ~CheckpointBackend() = default;

  virtual Result<CheckpointInfo> info(const std::string& name) = 0;
  virtual Result<Held> hold(const std::string& name) = 0;
  virtual Result<std::vector<CheckpointInfo>> list() = 0;
  virtual Result<void> remove(const std::string& name) = 0;
};

Failure no_such_checkpoint(const std::string& name);
Failure checkpoint_exists(const std::string& name);
Failure too_many_checkpoints();

}  // namespace hutch
