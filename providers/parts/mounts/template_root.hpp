#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <hutch/providers/parts/mounts/stage.hpp>
#include <hutch/storage/template.hpp>

namespace hutch {

/// Bubblewrap's arguments for a root file system made of a template's layers and a private one,
/// and for the template's user. They come before any other mount. The private layer is
/// `private_layer_name` in `tree`, which must have a `work` folder too.
std::vector<std::string> template_root(const TemplateInfo& image, const std::filesystem::path& tree,
                                       Stage& stage);

/// Says what to do about a template that did not start, if bubblewrap's words `complaint` show that
/// it or the kernel lacks overlays.
Result<void> check_overlay_complaint(std::string_view complaint);

}  // namespace hutch
