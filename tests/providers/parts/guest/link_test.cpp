// The guest and its link, driven through the provider interface with no runtime in between.

#include <atomic>
#include <mutex>
#include <optional>

#include <hutch/providers/host/host.hpp>
#include <hutch/providers/local/local.hpp>
#include <hutch/providers/parts/guest/pipes.hpp>
#include <hutch/providers/parts/guest/protocol.hpp>
#include <hutch/providers/services.hpp>
#include <support/checks.hpp>

namespace hutch::test {
namespace {

class Recorder final : public CommandEvents {
 public:
  explicit Recorder(bool taking = true) : taking_(taking) {}

  void started() override { ++starts; }

  void output(OutputStream /*stream*/, Bytes data, std::function<void()> taken) override {
    const std::scoped_lock lock{mutex_};
    text_ += data.view();
    untaken_.push_back(std::move(taken));
    take();
  }

  void finished(Result<Exit> exit) override {
    const std::scoped_lock lock{mutex_};
    exit_ = std::move(exit);
  }

  void start_taking() {
    const std::scoped_lock lock{mutex_};
    taking_ = true;
    take();
  }

  std::string text() {
    const std::scoped_lock lock{mutex_};
    return text_;
  }

  Result<Exit> wait() {
    REQUIRE(eventually([&] { return has_finished(); }));
    return *exit_;
  }

  bool has_finished() {
    const std::scoped_lock lock{mutex_};
    return exit_.has_value();
  }

  std::atomic<int> starts = 0;

 private:
  void take() {
    for (; taking_ && !untaken_.empty(); untaken_.pop_back()) {
      untaken_.back()();
    }
  }

  std::mutex mutex_;
  bool taking_;
  std::string text_;
  std::vector<std::function<void()>> untaken_;
  std::optional<Result<Exit>> exit_;
};

struct Direct {
  std::shared_ptr<Services> services = must(Services::open({}));
  std::shared_ptr<Provider> provider;
  Step step{.services = *services, .id = "direct"};
  Connection connection;

  explicit Direct(bool confined)
      : provider(confined ? local_sandbox() : host_sandbox()),
        connection(must(provider->create(step))) {}

  std::shared_ptr<RunningCommand> launch(std::string shell, std::shared_ptr<Recorder> events) {
    return must(connection.commands->launch({.command = {.shell = std::move(shell)}}, events));
  }
};

TEST_CASE("a start is reported only when it is asked for") {
  Direct direct{GENERATE(true, false)};
  for (const bool asked : {false, true}) {
    const auto events = std::make_shared<Recorder>();
    must(direct.connection.commands->launch(
        {.command = {.shell = "echo hi; exit 3"}, .report_start = asked}, events));
    CHECK(must(events->wait()).exit_code == 3);
    CHECK(events->text() == "hi\n");
    CHECK(events->starts == (asked ? 1 : 0));
  }
}

TEST_CASE("output that is not taken holds the command back, and none of it is lost") {
  Direct direct{GENERATE(true, false)};
  const auto events = std::make_shared<Recorder>(false);
  direct.launch("head -c 8000000 /dev/zero", events);
  REQUIRE(eventually([&] { return events->text().size() > guest::OutputPipe::window_bytes / 2; }));

  // The reactor has had many turns by the end of another command.
  const auto other = std::make_shared<Recorder>();
  direct.launch("head -c 16000000 /dev/zero", other);
  must(other->wait());
  CHECK(events->text().size() <= std::size_t{1} << 20);
  CHECK_FALSE(events->has_finished());

  events->start_taking();
  CHECK(must(events->wait()).exit_code == 0);
  CHECK(events->text().size() == 8'000'000);
}

TEST_CASE("a kill does not wait for output to be taken") {
  Direct direct{GENERATE(true, false)};
  const auto events = std::make_shared<Recorder>(false);
  const auto command = direct.launch("yes", events);
  REQUIRE(eventually([&] { return !events->text().empty(); }));
  command->kill();
  CHECK(must(events->wait()).ending == Ending::killed);
}

TEST_CASE("a kill or a terminate that overtakes the launch still ends the command") {
  Direct direct{GENERATE(true, false)};
  for (int round = 0; round < 40; ++round) {
    const auto events = std::make_shared<Recorder>();
    const auto command = direct.launch("exec sleep 100", events);
    round % 2 == 0 ? command->kill() : command->terminate();
    CHECK(must(events->wait()).ending == Ending::killed);
  }
}

TEST_CASE("more launches at once than the guest's socket holds all finish") {
  Direct direct{true};
  std::vector<std::shared_ptr<Recorder>> all(300);
  for (auto& events : all) {
    events = std::make_shared<Recorder>();
    must(direct.connection.commands->launch({.command = {.argv = {"true"}}}, events));
  }
  for (const auto& events : all) {
    REQUIRE(must(events->wait()).exit_code == 0);
  }
}

TEST_CASE("a stop finishes commands as killed, and later launches fail") {
  Direct direct{GENERATE(true, false)};
  const auto events = std::make_shared<Recorder>();
  direct.launch("echo up; sleep 100", events);
  REQUIRE(eventually([&] { return events->text() == "up\n"; }));
  must(direct.provider->stop(direct.step));
  REQUIRE(events->has_finished());
  CHECK(must(events->wait()).ending == Ending::killed);
  const auto late = direct.connection.commands->launch({.command = {.argv = {"true"}}}, events);
  CHECK(error_of(late).code == Errc::not_ready);

  CHECK(must(direct.provider->find(direct.step)));
  must(direct.provider->destroy(direct.step));
  CHECK_FALSE(must(direct.provider->find(direct.step)));
}

TEST_CASE("a packet parses back to its message, and a cut or unknown one is refused") {
  const auto packet = guest::encode(guest::Gone{.subreaper = 7, .error = 12}, "text");
  const auto parsed = guest::parse(packet);
  REQUIRE(parsed);
  CHECK(std::get<guest::Gone>(parsed->message).subreaper == 7);
  CHECK(std::get<guest::Gone>(parsed->message).error == 12);
  CHECK(parsed->text == "text");
  for (std::size_t size = 0; size <= sizeof(guest::Gone); ++size) {
    CHECK_FALSE(guest::parse(packet.substr(0, size)));
  }
  CHECK_FALSE(
      guest::parse(std::string(64, static_cast<char>(std::variant_size_v<guest::Message>))));
}

}  // namespace
}  // namespace hutch::test
