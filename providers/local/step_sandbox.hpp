#pragma once

#include <filesystem>
#include <memory>

#include <hutch/providers/local/local.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::local {

/// A `local` sandbox on a template that is still being built, and so cannot be looked up. The
/// caller keeps its layers in place.
std::shared_ptr<Provider> step_sandbox(LocalOptions options, TemplateInfo image);

/// Where such a sandbox's changes lie. They may be moved away between its stop and its destroy.
std::filesystem::path private_layer_of(const Step& step);

}  // namespace hutch::local
