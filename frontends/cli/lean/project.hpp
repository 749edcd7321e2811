#pragma once

#include <filesystem>

#include <hutch/embed/profiles/profile.hpp>

namespace hutch::cli {

/// Mounts `directory` writable at its own path and starts commands there. What tells the host's
/// Git to run programs is mounted read-only, and made first if it is missing.
Result<void> add_project(Profile& profile, const std::filesystem::path& directory);

}  // namespace hutch::cli
