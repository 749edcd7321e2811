#pragma once

#include <memory>

#include <hutch/providers/commands.hpp>
#include <hutch/providers/limits/cgroup.hpp>
#include <hutch/providers/limits/disk_watch.hpp>

namespace hutch {

/// `commands`, with endings that tell when a limit killed one. `disk` may be null.
std::shared_ptr<CommandRunner> limited_commands(std::shared_ptr<CommandRunner> commands,
                                                std::shared_ptr<Cgroup> group,
                                                std::shared_ptr<DiskWatch> disk);

}  // namespace hutch
