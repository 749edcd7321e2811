#pragma once

#include <filesystem>
#include <string>

#include <hutch/storage/archive/byte_source.hpp>
#include <hutch/storage/templates/template_change.hpp>

// An exported template is a tar.zst archive of its manifest, `hutch-template`, and of an archive
// for each layer, `layer-0` being the lowest.

namespace hutch::storage {

/// Writes the name's current version, or the stored one that begins with `version`. The file
/// appears whole or not at all.
Result<void> export_template(const std::filesystem::path& directory, const std::string& name,
                             const std::string& version, const std::filesystem::path& file,
                             const Watch& watch);

/// Whether an archive that lies unpacked in `folder` is an exported template.
bool is_exported_template(const std::filesystem::path& folder);

/// Publishes such a folder, which is hostile, with the version that it claims. Its layers serve no
/// other template, and a version that the name has already keeps its own. `source` is only shown.
Result<TemplateInfo> restore_template(const TemplateChange& change, const std::string& name,
                                      const std::string& source,
                                      const std::filesystem::path& folder,
                                      const ImportOptions& options);

}  // namespace hutch::storage
