#pragma once

#include <string>

#include <hutch/providers/local/local.hpp>

namespace hutch::local {

/// The prompt text that describes a sandbox with these options.
std::string instructions_for(const LocalOptions& options);

}  // namespace hutch::local
