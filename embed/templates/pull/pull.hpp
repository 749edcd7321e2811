#pragma once

#include <filesystem>
#include <string>

#include <hutch/embed/templates/templates.hpp>

namespace hutch::pull {

/// As `Templates::pull`.
Result<TemplateInfo> pull_template(const std::filesystem::path& directory, const std::string& image,
                                   const std::string& name, const PullOptions& options);

/// As `Templates::find_or_pull`.
Result<TemplateInfo> find_or_pull_template(const std::filesystem::path& directory,
                                           const std::string& image, const PullOptions& options);

/// Whether a template is named after an image, or was pulled from it.
bool holds_image(const TemplateInfo& info, const std::string& image);

}  // namespace hutch::pull
