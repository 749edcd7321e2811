#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <hutch/providers/local/local.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::local {

/// Holds a version of the template that `options` name, or the current one if `version` is empty.
/// From then on, this runtime's sessions and checkpoints keep the versions that they are bound to.
Result<std::shared_ptr<const TemplateInfo>> hold_version(const Step& step,
                                                         const LocalOptions& options,
                                                         const std::string& version);

/// Call it once a sandbox that was bound to `version` is gone. If that is an old version which
/// nothing else needs, it is removed in the background.
void release_version(const Step& step, const LocalOptions& options, const std::string& version);

}  // namespace hutch::local
