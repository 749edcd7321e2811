#pragma once

#include <memory>

#include <hutch/providers/commands.hpp>
#include <hutch/providers/parts/limits/disk_watch.hpp>
#include <hutch/providers/parts/limits/host_memory.hpp>

namespace hutch {

/// `commands`, with endings that tell when one was killed for memory or for the disk limit.
std::shared_ptr<CommandRunner> limited_commands(std::shared_ptr<CommandRunner> commands,
                                                std::shared_ptr<const OomCounter> oom_kills,
                                                std::shared_ptr<DiskWatch> disk = nullptr);

}  // namespace hutch
