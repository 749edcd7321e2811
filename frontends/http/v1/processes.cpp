#include <nlohmann/json.hpp>

#include <hutch/frontends/http/v1/output.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::http::v1 {
namespace {

TerminalSize read_size(const JsonReader& fields) {
  const auto side = [&](std::string_view name, std::uint16_t otherwise) {
    return static_cast<std::uint16_t>(fields.integer(name, 1, 65535).value_or(otherwise));
  };
  return {side("columns", TerminalSize{}.columns), side("rows", TerminalSize{}.rows)};
}

Schema size_schema() {
  using namespace schema;
  return closed_object()
      .optional("columns", integer().with("default", TerminalSize{}.columns))
      .optional("rows", integer().with("default", TerminalSize{}.rows))
      .named("Terminal");
}

Result<Command> read_command(const JsonReader& fields) {
  auto terminal = fields.optional_object("terminal");
  Command command{
      .argv = fields.texts("argv"),
      .shell = fields.text("shell"),
      .env = fields.text_map("env"),
      .cwd = fields.text("cwd"),
      .timeout = fields.milliseconds("timeout_ms"),
      .input = read_bytes(fields, "input"),
      .open_stdin = fields.flag("open_stdin").value_or(false),
      .terminal = terminal ? std::optional{read_size(*terminal)} : std::nullopt,
      .retain = static_cast<std::size_t>(fields.integer("retain").value_or(Command{}.retain))};
  HUTCH_TRY(fields.check());
  HUTCH_TRY(validate(command));
  return command;
}

Schema command_schema() {
  using namespace schema;
  return closed_object()
      .optional("argv", array_of(text()).about("Runs as given. Give this or shell"))
      .optional("shell", text().about("Text for /bin/sh -c"))
      .optional("env", of<Env>())
      .optional("cwd", text())
      .optional("timeout_ms", integer().about("By default 30 s for exec, else none. 0 is none"))
      .optional("input", text().about("Text for stdin"))
      .optional("input_base64", text().about("Bytes for stdin"))
      .optional("open_stdin", boolean().about("Keeps stdin open after the input"))
      .optional("terminal", size_schema())
      .optional("retain",
                integer().with("default", Command{}.retain).about("Bytes kept of each stream"))
      .named("Command");
}

Result<Cursor> cursor_of(const Call& call) {
  HUTCH_LET(out, call.number("stdout"));
  HUTCH_LET(err, call.number("stderr"));
  return Cursor{out.value_or(0), err.value_or(0)};
}

Task<Result<Process>> find_process(Call call) {
  HUTCH_CO_LET(pid, call.number("pid"));
  HUTCH_AWAIT_LET(sandbox, call.find());
  co_return sandbox.process(*pid);
}

/// If the client leaves, this cancels the command only if it has not begun yet.
Task<Result<Subscription>> begin(Call call, Sandbox sandbox, Command command) {
  std::stop_source waiting;
  const std::stop_callback cancel{call.exchange.left(), [&waiting] { waiting.request_stop(); }};
  auto begun = sandbox.stream_async(std::move(command), {waiting.get_token(), call.wake});
  co_return co_await std::move(begun);
}

/// As `begin`, for a command whose output nobody follows yet.
Task<Result<Process>> begin_detached(Call call, Sandbox sandbox, Command command) {
  std::stop_source waiting;
  const std::stop_callback cancel{call.exchange.left(), [&waiting] { waiting.request_stop(); }};
  const ExecOptions options{.stop = waiting.get_token(), .wake = call.wake};
  auto begun = sandbox.spawn_async(std::move(command), options);
  co_return co_await std::move(begun);
}

Reply await_result(Call call, Subscription subscription, Encoding encoding) {
  const auto left = call.exchange.left();
  while (true) {
    HUTCH_AWAIT_LET(batch, subscription.next_async(left));
    if (batch.result) {
      co_return ok(result_json(subscription.process().pid(), *batch.result, encoding));
    }
  }
}

// The command outlives its client, who can come back for it, unless the provider has no processes.
Reply exec(Call call) {
  HUTCH_CO_LET(encoding, encoding_of(call));
  HUTCH_CO_LET(stream, call.flag("stream"));
  HUTCH_AWAIT_LET(fields, call.body());
  HUTCH_CO_LET(command, read_command(fields));
  HUTCH_AWAIT_LET(sandbox, call.open());
  HUTCH_AWAIT_LET(subscription, begin(call, sandbox, std::move(command)));
  auto replying = stream ? stream_events(call, sandbox, subscription, {}, encoding)
                         : await_result(call, subscription, encoding);
  auto reply = co_await replying;
  if (call.exchange.left().stop_requested() && !sandbox.capabilities().processes) {
    subscription.cancel();
  }
  co_return reply;
}

Reply spawn(Call call) {
  HUTCH_AWAIT_LET(fields, call.body());
  HUTCH_CO_LET(command, read_command(fields));
  HUTCH_AWAIT_LET(sandbox, call.open());
  HUTCH_AWAIT_LET(process, begin_detached(call, sandbox, std::move(command)));
  auto response = ok("pid", process.pid());
  response.status = 201;
  co_return response;
}

Reply list_processes(Call call) {
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT_LET(processes, sandbox.processes_async());
  co_return ok("processes", processes);
}

Reply process_info(Call call) {
  HUTCH_AWAIT_LET(process, find_process(call));
  HUTCH_AWAIT_LET(info, process.info_async());
  co_return ok(info);
}

Reply kill(Call call) {
  HUTCH_AWAIT_LET(process, find_process(call));
  HUTCH_AWAIT_LET(killed, process.kill_async());
  co_return ok("killed", killed);
}

Reply signal(Call call) {
  HUTCH_AWAIT_LET(fields, call.body());
  const auto number = fields.integer("signal", 1, 64);
  if (!number) {
    fields.reject("signal", "given");
  }
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(process, find_process(call));
  HUTCH_AWAIT_LET(delivered, process.signal_async(static_cast<int>(*number)));
  co_return ok("delivered", delivered);
}

Reply write_stdin(Call call) {
  HUTCH_CO_LET(close, call.flag("close"));
  HUTCH_AWAIT_LET(process, find_process(call));
  bool wrote = false;
  for (;; wrote = true) {
    HUTCH_AWAIT_LET(piece, call.exchange.read(true));
    if (piece.empty()) {
      break;
    }
    HUTCH_AWAIT(process.write_async(std::move(piece), call.exchange.left()));
  }
  if (close) {
    HUTCH_AWAIT(process.close_stdin_async());
  } else if (!wrote) {
    HUTCH_AWAIT(process.info_async());
  }
  co_return no_content();
}

Reply resize(Call call) {
  HUTCH_AWAIT_LET(fields, call.body());
  const auto size = read_size(fields);
  HUTCH_CO_TRY(fields.check());
  HUTCH_AWAIT_LET(process, find_process(call));
  HUTCH_AWAIT(process.resize_async(size));
  co_return no_content();
}

Reply output(Call call) {
  HUTCH_CO_LET(encoding, encoding_of(call));
  HUTCH_CO_LET(cursor, cursor_of(call));
  HUTCH_AWAIT_LET(process, find_process(call));
  HUTCH_AWAIT_LET(output, process.read_async(cursor));
  co_return ok(output_json(output, encoding));
}

Reply events(Call call) {
  HUTCH_CO_LET(encoding, encoding_of(call));
  HUTCH_CO_LET(cursor, cursor_of(call));
  HUTCH_CO_LET(pid, call.number("pid"));
  HUTCH_AWAIT_LET(sandbox, call.find());
  HUTCH_AWAIT_LET(subscription, sandbox.process(*pid).subscribe_async(cursor));
  HUTCH_AWAIT_LET(response, stream_events(call, sandbox, subscription, cursor, encoding));
  co_return response;
}

Reply wait(Call call) {
  HUTCH_CO_LET(encoding, encoding_of(call));
  HUTCH_CO_LET(timeout, call.number("timeout_ms"));
  HUTCH_AWAIT_LET(process, find_process(call));
  WaitOptions options{.stop = call.exchange.left()};
  if (timeout) {
    options.timeout = Duration{*timeout};
  }
  HUTCH_AWAIT_LET(result, process.wait_async(options));
  co_return ok(result_json(process.pid(), result, encoding));
}

constexpr Parameter stream_parameter{"stream", "boolean", "Replies with events"};
constexpr Parameter encoding_parameter{
    "encoding", "string", "How output travels. Only base64 keeps bytes that are not UTF-8", false,
    R"({"enum": ["text", "base64"], "default": "text"})"};
constexpr Parameter close_parameter{"close", "boolean", "Ends stdin after the body"};
constexpr Parameter stdout_parameter{"stdout", "integer", "The cursor to begin at"};
constexpr Parameter stderr_parameter{"stderr", "integer", "The cursor to begin at"};
constexpr Parameter timeout_ms_parameter{"timeout_ms", "integer",
                                         "Gives up waiting after this long. The command goes on"};

}  // namespace

std::vector<Operation> process_operations() {
  using enum Audience;
  using namespace schema;
  return {
      {.route = {"POST", "/v1/sandboxes/{name}/exec", token, exec},
       .id = "exec",
       .summary = "Run a command to its end, opening the session if it is new",
       .query = {stream_parameter, encoding_parameter, wake_parameter},
       .body = command_schema(),
       .reply = result_schema(),
       .events = output_events_schema()},
      {.route = {"POST", "/v1/sandboxes/{name}/processes", token, spawn},
       .id = "spawn",
       .summary = "Begin a command in the background, opening the session if it is new",
       .query = {wake_parameter},
       .body = command_schema(),
       .reply = object("pid", integer()),
       .status = 201},
      {.route = {"GET", "/v1/sandboxes/{name}/processes", token, list_processes},
       .id = "listProcesses",
       .summary = "Running and recent commands",
       .reply = object("processes", array_of(of<ProcessInfo>()))},
      {.route = {"GET", "/v1/sandboxes/{name}/processes/{pid}", token, process_info},
       .id = "processInfo",
       .summary = "Describe a command",
       .reply = of<ProcessInfo>()},
      {.route = {"DELETE", "/v1/sandboxes/{name}/processes/{pid}", token, kill},
       .id = "kill",
       .summary = "End a command and its descendants",
       .reply = object("killed", boolean())},
      {.route = {"POST", "/v1/sandboxes/{name}/processes/{pid}/signal", token, signal},
       .id = "signal",
       .summary = "Signal a command's process group",
       .body = closed_object().required("signal", integer()),
       .reply = object("delivered", boolean())},
      {.route = {"POST", "/v1/sandboxes/{name}/processes/{pid}/stdin", token, write_stdin},
       .id = "writeStdin",
       .summary = "Feed the body to stdin as it arrives",
       .query = {close_parameter},
       .raw_body = "application/octet-stream"},
      {.route = {"PUT", "/v1/sandboxes/{name}/processes/{pid}/terminal", token, resize},
       .id = "resize",
       .summary = "Resize a command's terminal",
       .body = size_schema()},
      {.route = {"GET", "/v1/sandboxes/{name}/processes/{pid}/output", token, output},
       .id = "readOutput",
       .summary = "The retained output from a cursor on",
       .query = {stdout_parameter, stderr_parameter, encoding_parameter},
       .reply = of<ProcessOutput>()},
      {.route = {"GET", "/v1/sandboxes/{name}/processes/{pid}/events", token, events},
       .id = "followOutput",
       .summary = "The output from a cursor on, and then the end",
       .query = {stdout_parameter, stderr_parameter, encoding_parameter},
       .events = output_events_schema()},
      {.route = {"GET", "/v1/sandboxes/{name}/processes/{pid}/result", token, wait},
       .id = "wait",
       .summary = "Wait for a command to end",
       .query = {timeout_ms_parameter, encoding_parameter},
       .reply = result_schema()},
  };
}

}  // namespace hutch::http::v1
