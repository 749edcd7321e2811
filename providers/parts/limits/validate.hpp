#pragma once

#include <hutch/messages/workspace.hpp>

namespace hutch {

/// Refuses a limit that is too small for any command, or too large for the kernel.
Result<void> validate_limits(const Limits& limits);

}  // namespace hutch
