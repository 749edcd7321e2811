#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <hutch/embed/tools/transcript.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/messages/utf8.hpp>

namespace hutch::tools {
namespace {

constexpr std::size_t max_command_shown = 200;

std::string readable(std::string_view bytes, std::uint64_t dropped, bool running) {
  bytes = dropped > 0 ? without_partial_start(bytes) : bytes;
  return plain_text(running ? without_partial_end(bytes) : bytes);
}

/// A stream gets half of the budget, and what the other leaves of its own half.
Budget share_of(Budget whole, std::string_view other) {
  const auto taken = tail_of(other, {whole.lines, whole.bytes / 2}).size();
  return {whole.lines, whole.bytes - taken};
}

std::string cut_note(std::string_view stream, std::string_view whole, std::string_view shown,
                     std::uint64_t dropped) {
  if (shown.size() == whole.size() && dropped == 0) {
    return {};
  }
  const auto lines = count_lines(shown);
  return fmt::format("{} is cut to its last {} of {}{} lines ({} of {}). ", stream, lines,
                     dropped > 0 ? "more than " : "", count_lines(whole), format_size(shown.size()),
                     format_size(whole.size() + dropped));
}

std::string how_to_read(Pid pid, Budget budget) {
  if (pid == 0) {
    return "For more, run it again with a larger tail (0 for the most), or print less.";
  }
  const std::string_view from_file = "redirect the output to a file and use read_file.";
  if (budget.lines == budget_for(0).lines) {
    return fmt::format("For more, {}", from_file);
  }
  return fmt::format(
      "For more, call get_process_output with pid {} and a larger tail (0 for the most), or {}",
      pid, from_file);
}

void add_lines(std::string& text, std::string_view lines) {
  text += lines;
  text += lines.empty() || lines.ends_with('\n') ? "" : "\n";
}

}  // namespace

std::string status_of(const ProcessInfo& process) {
  if (!process.ending) {
    return process.running ? "running" : "lost with its sandbox";
  }
  const int code = process.exit_code.value_or(0);
  switch (*process.ending) {
    case Ending::exited:
      return fmt::format("exited with code {}", code);
    case Ending::signaled:
      return fmt::format("ended by signal {}, exit code {}", code - 128, code);
    case Ending::timed_out:
      return fmt::format("timed out, exit code {}", code);
    case Ending::killed:
      return fmt::format("killed, exit code {}", code);
    default:
      return fmt::format("out of memory, exit code {}", code);
  }
}

std::string command_of(const ProcessInfo& process) {
  return abridged(fmt::format("{}{}", process.shell, fmt::join(process.argv, " ")),
                  max_command_shown);
}

Json facts_of(const ProcessInfo& process) {
  Json facts{{"running", process.running}};
  if (process.pid != 0) {
    facts["pid"] = process.pid;
  }
  if (process.ending && process.exit_code) {
    facts["ending"] = to_string(*process.ending);
    facts["exit_code"] = *process.exit_code;
  }
  return facts;
}

ProcessOutput output_of(ExecResult result, Pid pid) {
  return {.process = {.pid = pid,
                      .running = false,
                      .ending = result.ending,
                      .exit_code = result.exit_code},
          .out = std::move(result.out),
          .err = std::move(result.err),
          .out_dropped = result.out_dropped,
          .err_dropped = result.err_dropped};
}

ToolResult transcript(const ProcessOutput& output, Budget budget, std::string_view last_line,
                      Json facts) {
  const auto whole_out = readable(output.out, output.out_dropped, output.process.running);
  const auto whole_err = readable(output.err, output.err_dropped, output.process.running);
  const auto out = tail_of(whole_out, share_of(budget, whole_err));
  const auto err = tail_of(whole_err, {budget.lines, budget.bytes - out.size()});
  auto note = cut_note("stdout", whole_out, out, output.out_dropped) +
              cut_note("stderr", whole_err, err, output.err_dropped);

  std::string text;
  add_lines(text, out);
  add_lines(text, err.empty() ? "" : "[stderr]");
  add_lines(text, err);
  if (!note.empty()) {
    note += how_to_read(output.process.pid, budget);
    add_lines(text, fmt::format("[{}]", note));
    facts["note"] = note;
  }
  facts["stdout"] = out;
  facts["stderr"] = err;
  return result_of(fmt::format("{}[{}]", text, last_line), facts);
}

}  // namespace hutch::tools
