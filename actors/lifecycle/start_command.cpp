#include <algorithm>
#include <memory>
#include <optional>

#include <hutch/actors/lifecycle/lifecycle.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/messages/utf8.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch {
namespace {

/// How much of each output stream an error carries.
constexpr std::size_t start_output_bytes = 1024;

/// How long a start command that has been killed may take to end.
constexpr Duration time_to_die = std::chrono::seconds{5};

/// A command whose end the start may wait for.
struct WatchedCommand {
  std::optional<Result<ExecResult>> result{};
  StepRunner::Wake wake{};

  bool succeeded() const { return result && *result && (*result)->ok(); }
};

Done<ExecResult> reporting_to(std::shared_ptr<WatchedCommand> watched) {
  return [watched = std::move(watched)](Result<ExecResult> result) {
    watched->result = std::move(result);
    if (const auto wake = std::exchange(watched->wake, {})) {
      wake();
    }
  };
}

/// A line that quotes the end of a command's output, or nothing if there was none.
std::string last_words(std::string_view who, const WatchedCommand& command) {
  if (!command.result || !*command.result) {
    return command.result ? fmt::format("\n{}: {}", who, command.result->error().message) : "";
  }
  std::string text;
  for (const std::string& stream : {(*command.result)->out, (*command.result)->err}) {
    text += stream.substr(stream.size() - std::min(stream.size(), start_output_bytes));
  }
  return text.empty() ? "" : fmt::format("\n{} printed: {}", who, to_utf8(trim_end(text)));
}

}  // namespace

Task<Result<void>> Lifecycle::run_start_command(StartCommand start) {
  const auto wait_for = [this](WatchedCommand& command, Duration limit) {
    return runner_.wait(limit, [&](StepRunner::Wake wake) { command.wake = std::move(wake); });
  };
  const auto service = std::make_shared<WatchedCommand>();
  if (!start.command.empty()) {
    listener_.run_at_start({.shell = start.command, .timeout = Duration::zero()}, true,
                           reporting_to(service));
  }
  if (start.ready.empty()) {
    co_return {};
  }

  const Deadline deadline = deadline_after(start.ready_timeout);
  const auto time_left = [deadline] {
    return std::max(std::chrono::ceil<Duration>(deadline - Deadline::clock::now()), Duration{0});
  };
  auto last_check = std::make_shared<WatchedCommand>();
  // A start command that exits 0 may have left a daemon behind, so only a failure ends the wait.
  const auto has_failed = [service] { return service->result && !service->succeeded(); };
  for (Duration rest{5}; !loss_ && !has_failed() && time_left() > Duration::zero();
       rest = std::min(rest * 2, Duration{200})) {
    const auto check = std::make_shared<WatchedCommand>();
    listener_.run_at_start(
        {.shell = start.ready, .timeout = Duration::zero(), .retain = start_output_bytes}, false,
        reporting_to(check));
    HUTCH_AWAIT(wait_for(*check, time_left()));
    if (check->succeeded()) {
      co_return {};
    }
    if (check->result) {
      last_check = check;
      HUTCH_AWAIT(wait_for(*service, std::min(rest, time_left())));
    }
  }

  if (has_failed()) {
    const Result<ExecResult>& ended = *service->result;
    co_return fail(Errc::start_failed, "The start command '{}' {} before the sandbox was ready{}",
                   start.command,
                   ended ? fmt::format("exited with code {}", ended->exit_code) : "failed",
                   last_words("It", *service));
  }
  // The start command's output comes with its end.
  if (!start.command.empty() && !service->result) {
    listener_.on_ending();
    HUTCH_AWAIT(wait_for(*service, time_to_die));
  }
  co_return fail(Errc::start_failed, "The ready check '{}' did not pass within {}{}{}", start.ready,
                 format_duration(start.ready_timeout), last_words("The check", *last_check),
                 last_words("The start command", *service));
}

}  // namespace hutch
