#pragma once

#include <hutch/providers/parts/launcher/program/new_sandbox.hpp>

namespace hutch::guest {

/// Carries out the runtime's `Attach`, `Cover` and `Freeze` until its `Seal`. No command has run
/// yet, and none will have the capability to undo any of it.
bool serve_mount_requests(NewSandbox& sandbox);

}  // namespace hutch::guest
