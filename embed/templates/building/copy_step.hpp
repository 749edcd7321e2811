#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <hutch/embed/templates/build_options.hpp>
#include <hutch/embed/templates/building/recipe.hpp>
#include <hutch/storage/templates/layer_writer.hpp>

namespace hutch::building {

/// The directory that COPY reads from, unless it names a stage.
struct BuildContext {
  /// Absolute, and free of symlinks.
  std::filesystem::path directory{};
  storage::IgnoreRules ignored{};
};

/// One COPY or ADD, whose words are expanded already. Use it within `as_every_owner`.
class CopyStep {
 public:
  /// The copy is to lie on `layers`. Its destination is absolute.
  CopyStep(const Copy& copy, const std::vector<std::filesystem::path>& layers,
           const storage::LayerStore& store, const BuildOptions& options)
      : copy_(copy), layers_(layers), store_(store), options_(options) {}

  /// Each finds the sources, and returns a text that is the same whenever the result would be.
  Result<std::string> read_context(const BuildContext& context);
  Result<std::string> read_upload(const UploadedSource& upload);
  Result<std::string> read_stage(const std::vector<std::filesystem::path>& layers);

  /// Fills an empty directory.
  Result<void> write(const std::filesystem::path& layer) const;

 private:
  Result<std::string> read(const storage::LayeredRoot& root, const storage::IgnoreRules& ignored,
                           bool from_stage);
  Result<void> find_inline_files();
  Result<void> settle_target();
  Result<bool> unpack(const storage::CopySource& file, storage::LayerWriter& writer) const;

  const Copy& copy_;
  const std::vector<std::filesystem::path>& layers_;
  const storage::LayerStore& store_;
  const BuildOptions& options_;
  std::vector<storage::CopySource> sources_;
  storage::CopyTarget target_;
  std::unique_ptr<ScratchDirectory> inline_files_;
};

}  // namespace hutch::building
