#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include <hutch/providers/parts/sandbox_directory.hpp>
#include <hutch/storage/checkpoint_layers.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::local {

/// Whether overlays can be mounted on the state directory's file system.
bool state_carries_overlays(const Step& step);

/// A sandbox's files: its writable tree, and the layers of checkpoints that it stands on.
class LayeredFiles {
 public:
  /// `step` must outlive this.
  LayeredFiles(const Step& step, SandboxDirectory directory)
      : step_(step), directory_(std::move(directory)) {}

  /// The layers that it stands on, which stay for as long as it does.
  Result<SavedLayers> beneath() const;

  /// As the provider's calls of these names.
  Result<void> save(const std::filesystem::path& target) const;
  Result<SavedLayers> save_layers() const;
  Result<void> restore(const SavedTree& saved) const;
  Result<void> destroy() const;

  /// The last two are the template, as it was and as it is. Without one, both are null.
  Result<Changes> diff(const SavedTree* since, const TemplateInfo* former_image,
                       const TemplateInfo* image) const;

  /// Tells what counts towards the session's disk limit besides its writable tree. It blocks, and
  /// lasts as long as the runtime.
  Result<std::function<std::uint64_t()>> saved_bytes() const;

 private:
  CheckpointLayers& store() const;
  Result<void> build_on(const SavedTree& saved, const std::filesystem::path& built) const;

  /// Runs a change that takes the sandbox's directory away, and then lets go of its layers.
  Result<void> releasing_layers(const std::function<Result<void>()>& change) const;

  const Step& step_;
  SandboxDirectory directory_;
};

}  // namespace hutch::local
