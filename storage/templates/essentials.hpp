#pragma once

#include <filesystem>

#include <hutch/storage/template.hpp>

namespace hutch::storage {

/// Fills an empty directory with what a sandbox needs and the template's layers lack: its home and
/// working directory, places to mount on, `localhost` and an account for root. Says whether
/// anything was lacking.
Result<bool> write_essentials(const TemplateInfo& info, const std::filesystem::path& layer);

}  // namespace hutch::storage
