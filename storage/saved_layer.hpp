#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace hutch {

/// One of the trees that a checkpoint or a sandbox is made of. It never changes, and has the shape
/// of a sandbox's writable tree.
struct SavedLayer {
  /// Wherever a layer of this id is stored, it holds the same files.
  std::string id{};
  std::filesystem::path tree{};
  /// Whether it is as a provider's `save` wrote it. Otherwise it is in an overlay's form.
  bool whole = false;
  /// Keeps the files in place, unless whatever lists the layer does. Dropping it may block.
  std::shared_ptr<const void> hold{};
};

/// Lowest first.
using SavedLayers = std::vector<SavedLayer>;

}  // namespace hutch
