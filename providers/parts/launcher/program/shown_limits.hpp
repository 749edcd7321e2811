#pragma once

#include <hutch/providers/parts/launcher/program/new_sandbox.hpp>

namespace hutch::guest {

/// Puts the sandbox's limits on memory and CPUs where programs look for them: its own cgroups under
/// /sys/fs/cgroup, and a number of CPUs to match. Sets errno on failure.
bool show_limits(NewSandbox& sandbox);

}  // namespace hutch::guest
