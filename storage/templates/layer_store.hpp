#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>

#include <hutch/storage/state_directory.hpp>
#include <hutch/storage/template_layout.hpp>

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

}  // namespace hutch::storage
