#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>

#include <fmt/core.h>

#include <hutch/providers/monty/pool.hpp>
#include <support/temporary_directory.hpp>

#include "monty_fixture.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;
namespace fs = std::filesystem;

struct ProcessState {
  std::string name{};
  char state = 'X';
  pid_t parent = 0;
};

ProcessState state_of(const std::string& pid) {
  ProcessState process;
  pid_t own = 0;
  std::ifstream{"/proc/" + pid + "/stat"} >> own >> process.name >> process.state >> process.parent;
  return process;
}

// Zombies count too: the pool must reap what it starts.
std::set<pid_t> workers_of(pid_t parent = ::getpid()) {
  std::set<pid_t> workers;
  for (const auto& entry : fs::directory_iterator{"/proc"}) {
    const auto name = entry.path().filename().string();
    if (const auto process = state_of(name);
        process.parent == parent && process.name == "(monty)") {
      workers.insert(std::stoi(name));
    }
  }
  return workers;
}

pid_t only_worker() {
  const auto workers = workers_of();
  REQUIRE(workers.size() == 1);
  return *workers.begin();
}

TEST_CASE("start warms one pool for all sandboxes, and only the runtime's end empties it") {
  {
    const Monty monty;
    CHECK(workers_of().empty());
    CHECK(must(monty.box.start()).outcome == StartOutcome::created);
    const auto worker = only_worker();
    must(monty.box.stop());
    const auto again = must(monty.box.start());
    CHECK(again.outcome == StartOutcome::connected);
    CHECK_FALSE(again.replaced);
    must(monty.box.destroy());
    CHECK(must(must(monty.runtime.sandbox("other")).exec({.shell = "1"})).out == "1\n");
    CHECK(only_worker() == worker);
  }
  CHECK(workers_of().empty());
}

TEST_CASE_METHOD(Monty, "a worker has three descriptors, no variables and default signals") {
  const Fd leaked{::open("/dev/null", O_RDONLY)};
  const auto previous = std::signal(SIGUSR1, SIG_IGN);
  must(box.start());
  std::signal(SIGUSR1, previous);
  const auto folder = fs::path{"/proc"} / std::to_string(only_worker());
  const auto contents = [&](const char* name) {
    std::ifstream file{folder / name};
    return std::string{std::istreambuf_iterator<char>{file}, {}};
  };
  CHECK(std::distance(fs::directory_iterator{folder / "fd"}, {}) == 3);
  CHECK(contents("environ").empty());
  const auto status = contents("status");
  CHECK_THAT(status, Contains("SigBlk:\t0000000000000000"));
  const auto ignored = std::stoull(status.substr(status.find("SigIgn:") + 7), nullptr, 16);
  CHECK((ignored & (1U << (SIGUSR1 - 1))) == 0);
}

TEST_CASE_METHOD(Monty, "a worker that dies while idle is replaced, and no command notices") {
  must(box.start());
  const auto first = only_worker();
  ::kill(first, SIGKILL);
  CHECK(eventually([&] { return workers_of().size() == 1 && !workers_of().contains(first); }));
  for (int round = 0; round < 10; ++round) {
    CHECK(output_of("1") == "1\n");
    for (const auto worker : workers_of()) {
      ::kill(worker, SIGKILL);
    }
  }
}

TEST_CASE_METHOD(Monty, "a worker that dies mid-command ends that command alone") {
  const auto victim = spin(box);
  const auto worker = only_worker();
  const auto neighbour = spin(box);
  ::kill(worker, SIGKILL);
  const auto result = must(victim.follow({}));
  CHECK(result.ending == Ending::signaled);
  CHECK(result.exit_code == 137);
  CHECK_THAT(result.err, Contains("signal 9"));
  CHECK(output_of("1") == "1\n");
  neighbour.cancel();
  CHECK(must(neighbour.follow({})).ending == Ending::killed);
}

TEST_CASE_METHOD(Monty, "stop kills its own sandbox's commands and no other's") {
  const auto own = spin(box);
  const auto worker = only_worker();
  const auto others = spin(must(runtime.sandbox("other")));
  must(box.stop());
  CHECK_FALSE(workers_of().contains(worker));
  CHECK(must(own.follow({})).ending == Ending::killed);
  CHECK(state_of(std::to_string(only_worker())).state == 'R');
}

TEST_CASE_METHOD(Monty, "the pool grows to its bound, and queued commands wait or are cancelled") {
  // Nobody reads their output, so these hold workers without using the processor.
  std::vector<Subscription> holders;
  const auto fill_share = [&](const Sandbox& sandbox) {
    for (std::size_t count = 0; count < monty::max_workers() / 2; ++count) {
      holders.push_back(must(
          sandbox.stream({.shell = "while True: print('x' * 8000)", .timeout = Duration::zero()})));
      must(holders.back().next());
    }
  };
  fill_share(box);
  auto behind_own = box.exec_async({.shell = "1"});
  fill_share(must(runtime.sandbox("second")));

  const auto third = must(runtime.sandbox("third"));
  must(third.start());
  std::stop_source cancel;
  auto cancelled = third.exec_async({.shell = "2"}, {.stop = cancel.get_token()});
  auto waiting = third.exec_async({.shell = "3"});
  const auto late = must(third.exec({.shell = "4", .timeout = Duration{20}}));
  CHECK(late.ending == Ending::timed_out);
  cancel.request_stop();
  CHECK(must(cancelled.get()).ending == Ending::killed);
  CHECK(workers_of().size() == monty::max_workers());
  CHECK_FALSE(waiting.ready());

  holders.back().cancel();
  CHECK(must(waiting.get()).out == "3\n");
  CHECK_FALSE(behind_own.ready());
  holders.front().cancel();
  CHECK(must(behind_own.get()).out == "1\n");
}

TEST_CASE_METHOD(Monty, "many commands at once each get their own answer") {
  std::vector<Pending<ExecResult>> runs;
  runs.reserve(300);
  for (int number = 0; number < 300; ++number) {
    runs.push_back(must(runtime.sandbox(std::to_string(number % 5)))
                       .exec_async({.shell = fmt::format("print({0})\n{0}", number)}));
  }
  for (int number = 0; number < 300; ++number) {
    CHECK(must(runs[number].get()).out == fmt::format("{0}\n{0}\n", number));
  }
}

TEST_CASE("it works with SIGCHLD ignored") {
  const auto previous = std::signal(SIGCHLD, SIG_IGN);
  {
    const Monty monty;
    CHECK(monty.run("a = []\nfor i in range(10**7): a.append(1)").ending == Ending::out_of_memory);
    const auto loop = Monty::spin(monty.box);
    loop.cancel();
    CHECK(must(loop.follow({})).ending == Ending::killed);
    CHECK(monty.output_of("1") == "1\n");
  }
  std::signal(SIGCHLD, previous);
}

// The host program of the next test. Its loop ends by itself if the test fails.
TEST_CASE_METHOD(Monty, "host of a busy worker", "[.]") {
  const auto loop = must(box.stream(
      {.shell = "print('up')\nfor i in range(2 * 10**9): pass", .timeout = Duration::zero()}));
  must(loop.next());
  std::raise(SIGSTOP);
}

TEST_CASE("no busy worker outlives a killed host program") {
  std::array<std::string, 2> words{"test_monty", "host of a busy worker"};
  const std::array<char*, 3> argv{words[0].data(), words[1].data(), nullptr};
  pid_t host = 0;
  REQUIRE(::posix_spawn(&host, "/proc/self/exe", nullptr, nullptr, argv.data(), environ) == 0);
  int status = 0;
  ::waitpid(host, &status, WUNTRACED);
  REQUIRE(WIFSTOPPED(status));
  const auto workers = workers_of(host);
  ::kill(host, SIGKILL);
  ::waitpid(host, &status, 0);
  REQUIRE(workers.size() == 1);
  const auto gone = [&] {
    const auto state = state_of(std::to_string(*workers.begin())).state;
    return state == 'X' || state == 'Z';
  };
  CHECK(eventually(gone, std::chrono::seconds{15}));
}

TEST_CASE("without a worker, the start says how to get one") {
  const auto error = error_of(Monty{{.worker = "/nowhere/monty"}}.box.start());
  CHECK(error.code == Errc::start_failed);
  CHECK_THAT(error.message, Contains("/nowhere/monty") && Contains("npm pack @pydantic/monty"));
}

TEST_CASE("a program that is no worker fails the start, with the cause") {
  const auto complaint = [](const std::string& script) {
    const TemporaryDirectory folder;
    const auto fake = folder.write("fake", "#!/bin/sh\n" + script);
    fs::permissions(fake, fs::perms::owner_all);
    return error_of(Monty{{.worker = fake}}.box.start()).message;
  };
  const std::string await_request = "/usr/bin/head -c 1 >/dev/null; ";
  CHECK_THAT(complaint("echo no libc >&2; exit 3"), Contains("exited with code 3: no libc"));
  CHECK_THAT(complaint(await_request + "echo Hello there"), Contains("32 MiB"));
  CHECK_THAT(complaint(await_request + R"(printf '\2\0\0\0\62\0')"), Contains("protocol"));
  // Ready, then the end of the run twice over.
  CHECK_THAT(complaint(await_request + R"(printf '\2\0\0\0\122\0\2\0\0\0\62\0\2\0\0\0\62\0')"),
             Contains("cannot run"));
}

}  // namespace
}  // namespace hutch::test
