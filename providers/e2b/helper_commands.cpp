#include <hutch/messages/fail.hpp>
#include <hutch/platform/awaited.hpp>
#include <hutch/platform/text/number.hpp>
#include <hutch/providers/e2b/helper_commands.hpp>

namespace hutch::e2b_client {
namespace {

constexpr std::size_t max_helper_output = 1024;

// Prints the sum, in ticks of 10 ms, of the four CPU times in each /proc/PID/stat. It starts no
// other process, which would count itself.
constexpr const char* sum_cpu_ticks = R"(
sum=0
for process in /proc/[0-9]*; do
  [ "$process" != /proc/$$ ] && [ -O "$process/stat" ] && read -r line <"$process/stat" || continue
  set -- ${line##*') '}
  [ $# -ge 15 ] && sum=$((sum + ${12} + ${13} + ${14} + ${15}))
done 2>/dev/null
printf %s $sum)";

class HelperEvents final : public CommandEvents {
 public:
  HelperEvents(Error failure, Done<std::string> done)
      : failure_(std::move(failure)), done_(std::move(done)) {}

  void started() override {}

  void output(OutputStream stream, Bytes data, std::function<void()> taken) override {
    if (stream == OutputStream::out) {
      out_ += data.view().substr(0, max_helper_output - out_.size());
    }
    if (taken) {
      taken();
    }
  }

  void finished(Result<Exit> exit) override {
    done_(exit.and_then([this](const Exit& how) {
      return how.ending == Ending::exited && how.exit_code == 0 ? Result<std::string>{out_}
                                                                : Failure{failure_};
    }));
  }

 private:
  Error failure_;
  Done<std::string> done_;
  std::string out_;
};

}  // namespace

void run_helper(CommandRunner& commands, Command command, Error failure, Done<std::string> done) {
  command.timeout = std::chrono::seconds{30};
  auto launched = commands.launch({.command = std::move(command)},
                                  std::make_shared<HelperEvents>(std::move(failure), done));
  if (!launched) {
    done(Failure{std::move(launched.error())});
  }
}

Result<std::chrono::nanoseconds> remote_cpu_time(CommandRunner& commands,
                                                 const std::stop_token& stop) {
  const auto measure = [&](const Done<std::string>& done) {
    run_helper(commands, {.shell = sum_cpu_ticks, .cwd = "/"},
               {Errc::internal, "Cannot measure the sandbox's CPU time"}, done);
  };
  HUTCH_LET(
      ticks,
      block_on<std::string>(measure, stop).value_or(fail(Errc::cancelled, "It was called off")));
  return std::chrono::milliseconds{10} * parse_number<std::uint32_t>(ticks).value_or(0);
}

}  // namespace hutch::e2b_client
