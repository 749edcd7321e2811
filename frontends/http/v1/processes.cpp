#include <nlohmann/json.hpp>

#include <hutch/frontends/http/v1/output.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::http::v1 {
namespace {

TerminalSize read_size(Fields& fields) {
  const auto side = [&](std::string_view name, std::uint16_t otherwise) {
    return static_cast<std::uint16_t>(fields.integer(name, 1, 65535).value_or(otherwise));
  };
  return {side("columns", TerminalSize{}.columns), side("rows", TerminalSize{}.rows)};
}

Result<Command> read_command(Fields& fields) {
  auto terminal = fields.object("terminal");
  Command command{.argv = fields.texts("argv").value_or(std::vector<std::string>{}),
                  .shell = fields.text("shell").value_or(""),
                  .env = fields.text_map("env"),
                  .cwd = fields.text("cwd").value_or(""),
                  .timeout = fields.milliseconds("timeout_ms"),
                  .input = read_bytes(fields, "input"),
                  .open_stdin = fields.flag("open_stdin").value_or(false),
                  .terminal = terminal ? std::optional{read_size(*terminal)} : std::nullopt,
                  .retain = fields.integer("retain").value_or(Command{}.retain)};
  HUTCH_TRY(fields.check());
  HUTCH_TRY(validate(command));
  return command;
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

/// A client that leaves calls off a command that has not begun, and no other.
Task<Result<Subscription>> begin(Call call, Sandbox sandbox, Command command) {
  std::stop_source waiting;
  const std::stop_callback call_off{call.exchange.left(), [&waiting] { waiting.request_stop(); }};
  auto begun = sandbox.stream_async(std::move(command), {waiting.get_token(), call.wake});
  co_return co_await std::move(begun);
}

/// As `begin`, for a command whose output nobody follows yet.
Task<Result<Process>> begin_detached(Call call, Sandbox sandbox, Command command) {
  std::stop_source waiting;
  const std::stop_callback call_off{call.exchange.left(), [&waiting] { waiting.request_stop(); }};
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

}  // namespace

std::vector<Operation> process_operations() {
  using enum Audience;
  return {
      {"POST", "/v1/sandboxes/{name}/exec", token, exec, {"stream", "encoding", "wake"}},
      {"POST", "/v1/sandboxes/{name}/processes", token, spawn, {"wake"}},
      {"GET", "/v1/sandboxes/{name}/processes", token, list_processes},
      {"GET", "/v1/sandboxes/{name}/processes/{pid}", token, process_info},
      {"DELETE", "/v1/sandboxes/{name}/processes/{pid}", token, kill},
      {"POST", "/v1/sandboxes/{name}/processes/{pid}/signal", token, signal},
      {"POST", "/v1/sandboxes/{name}/processes/{pid}/stdin", token, write_stdin, {"close"}},
      {"PUT", "/v1/sandboxes/{name}/processes/{pid}/terminal", token, resize},
      {"GET",
       "/v1/sandboxes/{name}/processes/{pid}/output",
       token,
       output,
       {"stdout", "stderr", "encoding"}},
      {"GET",
       "/v1/sandboxes/{name}/processes/{pid}/events",
       token,
       events,
       {"stdout", "stderr", "encoding"}},
      {"GET",
       "/v1/sandboxes/{name}/processes/{pid}/result",
       token,
       wait,
       {"timeout_ms", "encoding"}},
  };
}

}  // namespace hutch::http::v1
