#pragma once

#include <memory>

#include <hutch/providers/commands.hpp>
#include <hutch/providers/parts/limits/host_memory.hpp>

namespace hutch {

/// `commands`, with endings that tell when one was killed for memory.
std::shared_ptr<CommandRunner> limited_commands(std::shared_ptr<CommandRunner> commands,
                                                OomCounter oom_kills);

/// Whether a command, or the last child of its shell, was killed in a way that nothing explains.
bool ended_by_sigkill(const Exit& exit);

/// Where a line from Hutch goes in a command's output.
OutputStream notice_stream(const Command& command);

}  // namespace hutch
