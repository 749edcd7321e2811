#pragma once

#include <hutch/embed/profiles/profile.hpp>

namespace hutch::cli {

/// Mounts the user's pyenv, nvm and rustup toolchains read-only at their own paths, without their
/// credential files, and puts them on PATH.
Result<void> add_host_tools(Profile& profile);

}  // namespace hutch::cli
