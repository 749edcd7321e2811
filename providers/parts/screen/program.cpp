#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/utf8.hpp>
#include <hutch/providers/parts/screen/program.hpp>

namespace hutch::x11 {
namespace {

constexpr std::size_t max_complaint_bytes = 1024;
constexpr int exit_not_found = 127;

}  // namespace

class Program::Events final : public CommandEvents {
 public:
  struct Seen {
    bool printed = false;
    std::string complaint{};
    std::optional<Result<Exit>> exit{};
  };

  void started() override {}

  void output(OutputStream stream, Bytes data, std::function<void()> taken) override {
    {
      const std::scoped_lock lock{mutex_};
      if (stream == OutputStream::out) {
        seen_.printed = true;
      } else {
        seen_.complaint += utf8_tail(data.view(), max_complaint_bytes);
        seen_.complaint = std::string{utf8_tail(seen_.complaint, max_complaint_bytes)};
      }
    }
    changed_.notify_all();
    if (taken) {
      taken();
    }
  }

  void finished(Result<Exit> exit) override {
    const std::scoped_lock lock{mutex_};
    seen_.exit = std::move(exit);
    changed_.notify_all();
  }

  Seen seen() const {
    const std::scoped_lock lock{mutex_};
    return seen_;
  }

  bool wait(bool output_suffices, Duration limit, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    return changed_.wait_for(lock, stop, limit,
                             [&] { return seen_.exit || (output_suffices && seen_.printed); });
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  Seen seen_;
};

Result<std::unique_ptr<Program>> Program::start(CommandRunner& runner,
                                                std::vector<std::string> argv) {
  std::unique_ptr<Program> program{new Program};
  program->name_ = argv.front();
  program->events_ = std::make_shared<Events>();
  Command command{.argv = std::move(argv),
                  .env = {{"DISPLAY", display_name}},
                  .cwd = "/",
                  .timeout = Duration::zero()};
  HUTCH_LET(running, runner.launch({.command = std::move(command)}, program->events_));
  program->running_ = running;
  return program;
}

Program::~Program() {
  if (running_) {
    running_->kill();
  }
}

Result<void> Program::await_output(Duration limit, const std::stop_token& stop) {
  HUTCH_TRY(wait(true, limit, stop));
  const auto seen = events_->seen();
  return seen.exit ? explain(*seen.exit) : Result<void>{};
}

Result<void> Program::await_success(Duration limit, const std::stop_token& stop) {
  HUTCH_TRY(wait(false, limit, stop));
  const auto exit = events_->seen().exit.value_or(Exit{});
  return exit && exit->ending == Ending::exited && exit->exit_code == 0 ? Result<void>{}
                                                                        : explain(exit);
}

Result<void> Program::end(Duration limit, const std::stop_token& stop) {
  running_->kill();
  return wait(false, limit, stop);
}

bool Program::ended() const {
  return events_->seen().exit.has_value();
}

std::string Program::complaint() const {
  auto text = events_->seen().complaint;
  // The text goes into error messages, which people read in terminals.
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte < ' ' || byte >= 0x7f; }, ' ');
  return text.erase(text.find_last_not_of(' ') + 1);
}

Result<void> Program::wait(bool output_suffices, Duration limit, const std::stop_token& stop) {
  if (events_->wait(output_suffices, limit, stop)) {
    return {};
  }
  return stop.stop_requested()
             ? fail(Errc::cancelled, "The operation was cancelled")
             : fail(Errc::timeout, "{} does not answer. Stopping the sandbox resets its screen",
                    name_);
}

Failure Program::explain(const Result<Exit>& exit) const {
  if (!exit) {
    return Failure{exit.error()};
  }
  if (exit->exit_code == exit_not_found) {
    auto missing = unsupported("computer");
    missing.value().message = fmt::format(
        "The screen needs {}, which the sandbox lacks. On the host, or in the template if there "
        "is one: apt-get install xvfb xdotool x11-xkb-utils",
        name_);
    return missing;
  }
  const auto said = complaint();
  return fail(Errc::internal, "{} ended with code {}{}{}", name_, exit->exit_code,
              said.empty() ? "" : ": ", said);
}

}  // namespace hutch::x11
