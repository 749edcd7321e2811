#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/storage/ownership.hpp>
#include <hutch/storage/state_directory.hpp>
#include <hutch/storage/template_layout.hpp>
#include <hutch/storage/templates/template_store.hpp>

namespace hutch::storage {

/// The layers of all templates, each under its digest. A layer never changes once it is there.
/// Its files belong to the slots that they have if root is the main user, until it is converted.
/// Use it within `as_every_owner`.
class LayerStore {
 public:
  /// Finds and adds only layers that are stored with `ids`.
  LayerStore(const TemplateLayout& layout, const HostIds& ids) : layout_(layout), ids_(ids) {}

  const HostIds& ids() const { return ids_; }

  /// Gives out the owners of a new layer's files.
  OwnerPlacer placer() const { return {ids_, ids_.subordinate.has_value()}; }

  /// A new empty directory from which a layer can be added.
  Result<std::unique_ptr<ScratchDirectory>> draft() const;

  std::optional<std::filesystem::path> find(std::string_view digest) const;

  /// Moves a directory into the store, unless a layer with that digest is there already. The
  /// directory itself is given to the sandbox's root, whose slot depends on the `main` user.
  Result<std::filesystem::path> add(const std::filesystem::path& tree, std::string_view digest,
                                    Owner main = {}) const;

  /// The same, at a place that `place_of_id` has given.
  Result<std::filesystem::path> add_at(std::filesystem::path place,
                                       const std::filesystem::path& tree, Owner main) const;

  /// Where the layer with this `layer_id` lies, if it is there.
  std::filesystem::path place_of_id(std::string_view id) const;

  /// As `add`, under the digest of the tree itself.
  Result<std::filesystem::path> add_tree(const std::filesystem::path& tree,
                                         const std::stop_token& stop) const;

  /// Moves a directory into the store under a name that no layer has had, without waiting for the
  /// disk. Nothing on disk may refer to it before the file system has been synced.
  Result<std::filesystem::path> add_unsynced(const std::filesystem::path& tree) const;

  /// Copies a layer of `source` to `copy`, with the slots of root and `main` exchanged.
  Result<void> copy_with_slots(const std::filesystem::path& layer, const LayerStore& source,
                               Owner main, const std::filesystem::path& copy,
                               const std::stop_token& stop) const;

  /// The copy of a layer of `source` that has `main` in slot 0. It is made unless it is there.
  Result<std::filesystem::path> convert(const std::filesystem::path& layer,
                                        const LayerStore& source, Owner main,
                                        const std::stop_token& stop) const;

 private:
  std::filesystem::path place_of(std::string_view digest) const;

  const TemplateLayout& layout_;
  const HostIds& ids_;
};

/// What a directory, a tar file or an image brings to a template.
struct SourceContent {
  /// They are in the layer store, lowest first, with room for three more within
  /// `max_template_layers`.
  std::vector<std::filesystem::path> layers{};
  Env env{};
  std::string working_directory{};
  std::string user{};
  OwnerLosses losses{};
  /// If the source is an exported template, it lies unpacked here, and all else is empty.
  std::shared_ptr<ScratchDirectory> exported{};
};

/// Tells the kind of a source by its content, and puts its layers in the layer store.
Result<SourceContent> read_source(const std::filesystem::path& source,
                                  const LayerStore& layer_store, const ImportOptions& options);

/// Fills an empty directory so that it stands for `layers`, lowest first, on top of others. Files
/// are linked, not copied.
Result<void> merge_upper_layers(std::span<const std::filesystem::path> layers,
                                const std::filesystem::path& merged, const std::stop_token& stop);

/// Puts a layer on top. An overlay takes none twice, and the higher of two hides the lower.
void push_layer(std::vector<std::filesystem::path>& layers, const std::filesystem::path& layer);

}  // namespace hutch::storage
