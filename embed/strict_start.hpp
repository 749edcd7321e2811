#pragma once

#include <memory>
#include <stop_token>

#include <hutch/embed/sandbox.hpp>
#include <hutch/providers/provider.hpp>

namespace hutch {

/// Starts a sandbox that is of no use without its mounts, and checks them. One that failed is
/// `mount_failed`.
Result<void> start_with_all_mounts(const Sandbox& box, const std::stop_token& stop);

/// Wraps `provider` so that a mount that fails undoes the start. This covers lazy starts too.
std::shared_ptr<Provider> needing_all_mounts(std::shared_ptr<Provider> provider);

}  // namespace hutch
