#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <hutch/storage/templates/layer_store.hpp>
#include <hutch/storage/templates/template_store.hpp>

namespace hutch::storage {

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
