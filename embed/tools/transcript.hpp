#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <hutch/embed/tools/definition.hpp>
#include <hutch/embed/tools/text.hpp>

namespace hutch::tools {

/// Such as "running", "exited with code 1" or "timed out".
std::string status_of(const ProcessInfo& process);

/// The command on one short line.
std::string command_of(const ProcessInfo& process);

/// `pid`, `running` and, once it has ended, `ending` and `exit_code`. A pid of zero is left out.
Json facts_of(const ProcessInfo& process);

/// A finished command in the form of one that is read. `pid` is zero if it cannot be read again.
ProcessOutput output_of(ExecResult result, Pid pid);

/// The end of both streams within one budget, a note on what was cut, and then `last_line`. The
/// structured result is `facts` with `stdout`, `stderr` and `note`.
ToolResult transcript(const ProcessOutput& output, Budget budget, std::string_view last_line,
                      Json facts);

}  // namespace hutch::tools
