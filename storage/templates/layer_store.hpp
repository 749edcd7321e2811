#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/storage/state_directory.hpp>
#include <hutch/storage/template_layout.hpp>
#include <hutch/storage/templates/layer_store.hpp>
#include <hutch/storage/templates/template_store.hpp>

namespace hutch::storage {

/// The layers of all templates, each under its digest. A layer never changes once it is there.
class LayerStore {
 public:
  explicit LayerStore(const TemplateLayout& layout) : layout_(layout) {}

  /// A new empty directory from which a layer can be added.
  Result<std::unique_ptr<ScratchDirectory>> draft() const;

  std::optional<std::filesystem::path> find(std::string_view digest) const;

  /// Moves a directory into the store, unless a layer with that digest is there already.
  Result<std::filesystem::path> add(const std::filesystem::path& tree,
                                    std::string_view digest) const;

  /// The same, under the digest of the tree itself.
  Result<std::filesystem::path> add_tree(const std::filesystem::path& tree,
                                         const std::stop_token& stop) const;

 private:
  std::filesystem::path place_of(std::string_view digest) const;

  const TemplateLayout& layout_;
};

/// What a directory, a tar file or an image brings to a template.
struct SourceContent {
  /// They are in the layer store, lowest first, with room for three more within
  /// `max_template_layers`.
  std::vector<std::filesystem::path> layers{};
  Env env{};
  std::string working_directory{};
  std::string user{};
};

/// Tells the kind of a source by its content, and puts its layers in the layer store.
Result<SourceContent> read_source(const std::filesystem::path& source,
                                  const LayerStore& layer_store, const ImportOptions& options);

/// Puts a layer on top. An overlay takes none twice, and the higher of two hides the lower.
void push_layer(std::vector<std::filesystem::path>& layers, const std::filesystem::path& layer);

}  // namespace hutch::storage
