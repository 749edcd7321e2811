#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/embed/tools/definition.hpp>

// How the tools show a command's output and its state.
namespace hutch::tools {

/// What a call knows besides the output that a sandbox retains.
struct Preface {
  /// How each stream began.
  std::string out{};
  std::string err{};
  /// Sentences for the model about how the command was run.
  std::string note{};
};

/// Such as "running", "exited with code 1" or "timed out".
std::string status_of(const ProcessInfo& process);

/// `pid`, `running` and, once it has ended, `ending` and `exit_code`. A pid of zero is left out.
Json facts_of(const ProcessInfo& process);

/// Both streams within one budget, a note on what was cut, and then `last_line`. Of a stream that
/// does not fit it shows the start and the end, or only the end if `tail` is a number of lines. The
/// structured result is `facts` with `stdout`, `stderr` and `note`.
ToolResult transcript(const ProcessOutput& output, std::optional<std::int64_t> tail,
                      std::string_view last_line, Json facts, const Preface& preface = {});

/// The transcript that ends with the command's state, within the call's `tail`.
ToolResult report_output(const ProcessOutput& output, const Call& call, Preface preface = {});

/// Where the last `report_output` of a command in this process ended. If that is not known, as on
/// another node of a cluster, it is the start, so output may be shown twice but is never skipped.
Cursor shown_so_far(const Sandbox& box, Pid pid);

/// What the tools that give a transcript take and return.
Parameter tail_parameter();
std::vector<Field> output_fields();

}  // namespace hutch::tools
