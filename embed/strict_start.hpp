#pragma once

#include <stop_token>

#include <hutch/embed/sandbox.hpp>

namespace hutch {

/// Starts a sandbox that is of no use without its mounts. One that failed is `mount_failed`.
Result<void> start_with_all_mounts(const Sandbox& box, const std::stop_token& stop);

}  // namespace hutch
