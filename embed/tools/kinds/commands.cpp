#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <hutch/embed/tools/definition.hpp>
#include <hutch/embed/tools/text.hpp>
#include <hutch/embed/tools/timers.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/messages/utf8.hpp>

namespace hutch::tools {
namespace {

constexpr std::size_t max_command_shown = 200;

std::string readable(std::string_view bytes, std::uint64_t dropped, bool running) {
  bytes = dropped > 0 ? without_partial_start(bytes) : bytes;
  return plain_text(running ? without_partial_end(bytes) : bytes);
}

/// Each of the two streams gets half of the budget, and whatever the other does not use.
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

/// Such as "running", "exited with code 1" or "timed out".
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

/// The command on one short line.
std::string command_of(const ProcessInfo& process) {
  return abridged(fmt::format("{}{}", process.shell, fmt::join(process.argv, " ")),
                  max_command_shown);
}

/// `pid`, `running` and, once it has ended, `ending` and `exit_code`. A pid of zero is left out.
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

/// A finished command in the form of one that is read. `pid` is zero if it cannot be read again.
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

/// The end of both streams within one budget, a note on what was cut, and then `last_line`. The
/// structured result is `facts` with `stdout`, `stderr` and `note`.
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

/// How long a call waits for a command unless told otherwise. MCP clients give up after a minute.
constexpr Duration usual_wait = std::chrono::seconds{30};

constexpr Budget kill_budget{.lines = 50};
constexpr std::size_t max_finished_listed = 10;
constexpr std::size_t max_running_listed = 100;

ToolResult report(const ProcessOutput& output, const Call& call, std::string_view last_line) {
  return transcript(output, budget_for(call.arguments.integer("tail")), last_line,
                    facts_of(output.process));
}

ToolResult report(const ProcessOutput& output, const Call& call) {
  const auto& process = output.process;
  if (!process.running) {
    return report(output, call, status_of(process));
  }
  const auto status = fmt::format(
      "still running as pid {}. Follow it with get_process_output, or end it with kill_process",
      process.pid);
  if (!output.out.empty() || !output.err.empty()) {
    return report(output, call, status);
  }
  const std::string_view note =
      "No output yet. Some programs hold it back unless run with python -u, stdbuf -oL or the "
      "like.";
  auto facts = facts_of(process);
  facts["note"] = note;
  return transcript(output, {}, fmt::format("{}. {}", status, note), std::move(facts));
}

ToolResult no_such_process(Pid pid, Json facts) {
  const auto note =
      fmt::format("There is no process with pid {}. list_processes shows those that are.", pid);
  facts.update({{"pid", pid}, {"running", false}, {"note", note}});
  return result_of(note, facts);
}

/// Has the call wait for the command under the ticket of its id, where `Tools::cancel` finds it.
/// The command itself does not carry that ticket, since it may outlive the call.
void kill_on_cancel(const Call& call, Pid pid, std::optional<Duration> max_wait) {
  detail::wait_under(call.box, ticket_for(call.options.id), pid, max_wait)
      .then([process = call.box.process(pid)](const Result<ExecResult>& ended) {
        if (!ended && ended.error().code == Errc::cancelled) {
          process.kill_async();
        }
      });
}

struct Run {
  Pid pid = 0;
  /// Absent if the command has been left to run on.
  std::optional<ExecResult> result{};
};

/// Saves a wake-up at each of a command's waits.
template <class T>
Later<Result<T>> on_answering_thread(Pending<T> pending) {
  return Strand::current().wait_for(std::move(pending), Resume::on_answering_thread);
}

/// Follows the command through a subscription, which unlike a wait by pid cannot miss the end of a
/// command that is soon forgotten. It may return on a scheduler thread.
Task<Result<Run>> run_command(const Call& call, Command command, std::optional<Duration> max_wait) {
  const bool named = !call.options.id.empty();
  if (named) {
    HUTCH_AWAIT(on_answering_thread(
        detail::ensure_running_under(call.box, ticket_for(call.options.id), call.until_stopped())));
  }
  // The library lets go of a token only some time after its reply, and the command may outlive
  // this call. So the caller's stop is relayed, and reaches nothing once the call is answered.
  const std::stop_source killer;
  const std::stop_callback relay{call.options.stop,
                                 [source = killer]() mutable { source.request_stop(); }};
  const CallOptions until_killed{.stop = killer.get_token()};
  HUTCH_AWAIT_LET(subscription,
                  on_answering_thread(call.box.stream_async(std::move(command), until_killed)));
  Run run{.pid = subscription.process().pid()};
  if (call.arguments.flag("background")) {
    co_return run;
  }
  if (named) {
    kill_on_cancel(call, run.pid, max_wait);
  }
  const std::stop_source stop_waiting;
  Reactor::Timer timer;
  if (max_wait) {
    timer =
        after(call.box, *max_wait, [source = stop_waiting]() mutable { source.request_stop(); });
  }
  while (!run.result && !stop_waiting.stop_requested()) {
    auto next = on_answering_thread(subscription.next_async(stop_waiting.get_token()));
    auto batch = co_await std::move(next);
    if (batch) {
      run.result = std::move(batch->result);
      if (call.progress && !batch->chunks.empty()) {
        call.progress->note(batch->chunks.back().data.view());
      }
    } else if (!stop_waiting.stop_requested()) {
      co_return Failure{std::move(batch.error())};
    }
  }
  co_return run;
}

Answer execute_command(Call call) {
  const bool has_processes = call.box.capabilities().processes;
  const bool background = call.arguments.flag("background");
  if (background && !has_processes) {
    co_return unsupported("processes");
  }
  Command command{.shell = call.arguments.text("command"),
                  .cwd = call.arguments.text("cwd"),
                  .timeout = call.arguments.duration("timeout"),
                  .user = call.arguments.text("user")};
  if (command.shell.empty()) {
    co_return fail(Errc::invalid_argument, "'command' is empty");
  }
  std::optional<Duration> max_wait;
  if (has_processes && command.timeout.value_or(Duration::zero()) == Duration::zero()) {
    command.timeout = Duration::zero();
    max_wait = usual_wait;
  }
  auto running = run_command(call, std::move(command), max_wait);
  auto ran = co_await running;
  auto leaving = Strand::current().leave_answering_thread();
  co_await leaving;
  HUTCH_CO_LET(run, std::move(ran));
  if (background) {
    co_return report({.process = {.pid = run.pid}}, call,
                     fmt::format("started in the background as pid {}", run.pid));
  }
  if (run.result) {
    co_return report(output_of(std::move(*run.result), has_processes ? run.pid : 0), call);
  }
  HUTCH_AWAIT_LET(so_far, call.box.process(run.pid).read_async());
  co_return report(so_far, call);
}

Answer get_process_output(Call call) {
  const auto process = call.box.process(call.arguments.number<Pid>("pid"));
  const auto wait = call.arguments.flag("wait") ? usual_wait : call.arguments.duration("wait");
  if (wait > Duration::zero()) {
    auto waiting = process.wait_async({.timeout = wait, .stop = call.options.stop});
    const auto ended = co_await std::move(waiting);
    // Any other failure shows in what is read.
    if (!ended && ended.error().code == Errc::cancelled) {
      co_return Failure{ended.error()};
    }
  }
  auto reading = process.read_async();
  auto read = co_await std::move(reading);
  if (!read && read.error().code == Errc::not_found) {
    co_return no_such_process(process.pid(), Json::object());
  }
  HUTCH_CO_LET(output, std::move(read));
  co_return report(output, call);
}

ToolResult report_kill(const ProcessOutput& output, bool killed) {
  const auto& process = output.process;
  auto facts = facts_of(process);
  facts.update({{"killed", killed}, {"command", command_of(process)}});
  const auto verdict = killed ? fmt::format("killed pid {}", process.pid)
                              : fmt::format("pid {} had already ended ({}), so nothing was killed",
                                            process.pid, status_of(process));
  return transcript(output, kill_budget, fmt::format("{}: {}", verdict, command_of(process)),
                    std::move(facts));
}

// The output is read twice. The second read has what the process printed last, and the first is
// used if the process is forgotten as soon as it ends.
Answer kill_process(Call call) {
  const auto process = call.box.process(call.arguments.number<Pid>("pid"));
  auto first_read = process.read_async();
  auto read = co_await std::move(first_read);
  if (!read && read.error().code == Errc::not_found) {
    co_return no_such_process(process.pid(), {{"killed", false}});
  }
  HUTCH_CO_LET(before, std::move(read));
  HUTCH_AWAIT_LET(killed, process.kill_async());
  before.process.running = false;
  auto second_read = process.read_async();
  const auto afterwards = co_await std::move(second_read);
  co_return report_kill(afterwards ? *afterwards : before, killed);
}

ToolResult report_processes(const std::vector<ProcessInfo>& processes) {
  auto running = std::ranges::count(processes, true, &ProcessInfo::running);
  auto finished = std::ssize(processes) - running;
  std::string text;
  Json facts{{"processes", Json::array()}};
  for (const auto& process : processes) {
    const auto as_new = static_cast<std::size_t>(process.running ? running-- : finished--);
    if (as_new <= (process.running ? max_running_listed : max_finished_listed)) {
      text += fmt::format("pid {}, {}: {}\n", process.pid, status_of(process), command_of(process));
      facts["processes"].push_back(facts_of(process));
      facts["processes"].back()["command"] = command_of(process);
    }
  }
  if (const auto omitted = processes.size() - facts["processes"].size(); omitted > 0) {
    const auto note = fmt::format("{} older ones are left out.", omitted);
    text += fmt::format("[{}]", note);
    facts["note"] = note;
  }
  return result_of(text.empty() ? "There are no processes." : text, facts);
}

Answer list_processes(Call call) {
  HUTCH_AWAIT_LET(processes, call.box.processes_async());
  co_return report_processes(processes);
}

}  // namespace

Definition execute_command_for(const Capabilities& capabilities, Definition execute) {
  if (!capabilities.processes) {
    execute.description =
        "Runs a command in the sandbox to its end, and returns its output and exit code. The "
        "sandbox's instructions say what a command may be.";
    std::erase_if(execute.parameters, [](const auto& given) { return given.name == "background"; });
    std::ranges::find(execute.parameters, "timeout", &Parameter::name)->description =
        "Seconds after which the command is killed. The sandbox has a default.";
  }
  return execute;
}

std::vector<Definition> command_tools() {
  const Need processes{"processes", &Capabilities::processes};
  const Parameter pid{"pid", Type::integer, "The pid that execute_command gave.", true};
  const Parameter tail{"tail", Type::integer,
                       "How many last lines of stdout and of stderr to show: by default 200, "
                       "within about 2,000 tokens. A larger number, or 0 for all, raises that to "
                       "20,000 tokens."};
  const std::vector<Field> output{
      {"pid", "integer"},   {"running", "boolean"}, {"ending", "string"}, {"exit_code", "integer"},
      {"stdout", "string"}, {"stderr", "string"},   {"note", "string"}};
  auto kill_output = output;
  kill_output.insert(kill_output.end(), {{"killed", "boolean"}, {"command", "string"}});
  const Field listed{"processes",
                     "array",
                     {{"pid", "integer"},
                      {"command", "string"},
                      {"running", "boolean"},
                      {"ending", "string"},
                      {"exit_code", "integer"}}};
  return {
      {.name = "execute_command",
       .title = "Run a command",
       .description =
           "Runs a command in the sandbox with /bin/sh, and returns its output and exit code. "
           "Each call gets a new shell with no stdin, so `cd` and variables do not carry over; "
           "files do. For a server or a watcher, set background instead of using `&`.",
       .need = {"commands", &Capabilities::commands},
       .effect = ToolEffect::runs,
       .parameters = {{"command", Type::text, "What to run.", true},
                      {"cwd", Type::path, "Where to run it. By default the working directory."},
                      {"timeout", Type::seconds,
                       "Seconds after which the command is killed. Without it, a command that "
                       "still runs after 30 seconds goes on, and you get its pid."},
                      tail,
                      {"background", Type::flag, "Return the pid at once, and let it run."},
                      {"user", Type::text,
                       "Whom to run as, such as root. By default the sandbox's own user."}},
       .fields = output,
       .run = execute_command},
      {.name = "get_process_output",
       .title = "Read a process's output",
       .description = "Returns a command's output so far, and whether it runs or how it ended. "
                      "Reading consumes nothing.",
       .need = processes,
       .parameters = {pid,
                      tail,
                      {"wait", Type::flag_or_seconds,
                       "First wait for it to end: up to 30 seconds if true, or this many."}},
       .fields = output,
       .run = get_process_output},
      {.name = "kill_process",
       .title = "Kill a process",
       .description =
           "Kills a running command and all that it started, and returns its last 50 "
           "lines. What a finished command left behind with `&` is ended with ps and kill instead.",
       .need = processes,
       .effect = ToolEffect::changes,
       .parameters = {pid},
       .fields = kill_output,
       .run = kill_process},
      {.name = "list_processes",
       .title = "List processes",
       .description = "Lists the commands that are running, and the last few that ended. Their "
                      "pids are for these tools, and are not those that `ps` shows.",
       .need = processes,
       .fields = {listed, {"note", "string"}},
       .run = list_processes},
  };
}

}  // namespace hutch::tools
