#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include <hutch/messages/progress.hpp>
#include <hutch/storage/template.hpp>

// A directory of templates, which any number of threads and processes may use at once. An empty
// `directory` means the default one. Calls block.

namespace hutch::storage {

/// Changes the template `name` in a sandbox, and returns the directory that holds the changes, as
/// a layer, somewhere in `workspace`.
using SetUp = std::function<Result<std::filesystem::path>(const std::string& name,
                                                          const std::filesystem::path& workspace)>;

struct ImportOptions {
  /// These three override an image's own.
  Env env{};
  std::string working_directory{};
  std::string user{};
  SetUp set_up{};
  ProgressCallback on_progress{};
  std::stop_token stop{};
  std::uint64_t max_bytes = std::uint64_t{64} << 30;
};

/// The template appears whole or not at all.
Result<TemplateInfo> import_template(const std::filesystem::path& directory,
                                     const std::string& name, const std::filesystem::path& source,
                                     const ImportOptions& options = {});

/// By name. Those that this version cannot read are left out.
Result<std::vector<TemplateInfo>> list_templates(const std::filesystem::path& directory);

/// Refuses a template that is held. Removes the layers that no other template has.
Result<void> remove_template(const std::filesystem::path& directory, const std::string& name);

}  // namespace hutch::storage
