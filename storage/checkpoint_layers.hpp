#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include <hutch/platform/keyed_queue.hpp>
#include <hutch/storage/checkpoint_backend.hpp>
#include <hutch/storage/saved_layer.hpp>
#include <hutch/storage/stack_cursor.hpp>

namespace hutch {

class StateDirectory;

/// Runs a job on another thread, soon.
using Background = std::function<void(std::function<void()>)>;

/// The layers in a state directory, which its checkpoints and sandboxes share. A folder *names*
/// layers by holding a hard link to the description of each. A layer goes once no folder names it
/// and nothing holds it. Thread-safe; calls block.
class CheckpointLayers : public std::enable_shared_from_this<CheckpointLayers> {
 public:
  /// The most that a sandbox stands on.
  static constexpr std::size_t max_depth = 16;

  /// Also begins to remove the layers that a crash left without a name.
  static std::shared_ptr<CheckpointLayers> open(StateDirectory& state, Background background,
                                                Warn warn);

  CheckpointLayers(StateDirectory& state, Background background, Warn warn);

  /// The layers that a folder names. They are not held.
  Result<SavedLayers> named_by(const std::filesystem::path& folder) const;

  /// Has a folder, which names none yet, name layers that are held.
  Result<void> name_in(const std::filesystem::path& folder, const SavedLayers& layers) const;

  /// Takes a folder's names away, and deletes the layers that are then not needed.
  void release(const std::filesystem::path& folder);

  /// Holds those of these layers that are in this store.
  SavedLayers hold_all(const SavedLayers& layers);

  /// Copies a sandbox's writable tree, which stands on `beneath`, into a new layer. Returns layers
  /// with the same files as those, and then the new one, all held. `maker` is the session's uid.
  Result<SavedLayers> add(const SavedLayers& beneath, const std::filesystem::path& tree,
                          const std::string& maker, const std::stop_token& stop);

  /// At most `max_depth` layers of this store, held, with the same files as `layers`. Those that
  /// are stored elsewhere, or whole, are copied here unless they have been already.
  Result<SavedLayers> obtain(const SavedLayers& layers, const std::stop_token& stop);

  /// Lets go of the copies that `obtain` keeps for the next sandbox.
  void forget_copies();

  /// Makes the writable tree of a sandbox whose topmost layer is `top`. It gets the top of that
  /// layer, and the files that have several names, since an overlay would part those names.
  static Result<void> begin_tree(const SavedLayer& top, const std::filesystem::path& tree,
                                 const std::stop_token& stop);

  /// What a layer of this store takes on disk.
  static Result<std::uint64_t> size_of(const SavedLayer& layer);

  /// How much of these layers the session `maker` has written.
  static Result<std::uint64_t> bytes_made_by(const SavedLayers& layers, const std::string& maker);

 private:
  /// What is to become a layer.
  struct Source {
    std::string id{};
    storage::Stack stack{};
    /// Whether the layer is to be the lowest.
    bool lowest = false;
    std::string maker{};
    /// The most of it that is the maker's.
    std::uint64_t makers_bytes = UINT64_MAX;
  };

  /// A layer that has the files of several.
  struct Merged {
    std::vector<std::string> ids{};
    SavedLayer layer{};
  };

  Result<SavedLayer> write(const Source& source, const std::stop_token& stop);
  Result<SavedLayer> fetch(const SavedLayer& layer, bool lowest, const std::stop_token& stop);
  std::optional<SavedLayer> hold(const std::string& id);
  SavedLayer count_hold(const std::string& id);
  void drop(const std::string& id);
  void sweep();
  SavedLayers shorten(SavedLayers layers);
  Result<void> merge(const SavedLayers& layers, const std::stop_token& stop);
  void merge_soon(const SavedLayers& layers);

  StateDirectory& state_;
  const std::filesystem::path root_;
  const Background background_;
  const Warn warn_;
  /// By a layer's id. Only one caller copies it, or merges what ends with it.
  KeyedQueue writers_;
  std::mutex mutex_;
  std::map<std::string, std::size_t> holds_;
  /// By the id of the topmost of the several, with which the entry goes.
  std::map<std::string, Merged> merged_;
  /// The same ids, of the merges that are under way in the background.
  std::set<std::string> merging_;
  /// The stacks that `obtain` has had to copy lately, newest first.
  std::deque<SavedLayers> copies_;
};

}  // namespace hutch
