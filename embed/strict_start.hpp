#pragma once

#include <stop_token>
#include <vector>

#include <hutch/embed/sandbox.hpp>

namespace hutch {

/// A mount that failed is `mount_failed`.
Result<void> check_all_mounted(const std::vector<MountState>& mounts);

/// Starts a sandbox that is of no use without its mounts, and checks them.
Result<void> start_with_all_mounts(const Sandbox& box, const std::stop_token& stop);

}  // namespace hutch
