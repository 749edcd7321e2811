#include <hutch/hutch.hpp>
#include <hutch/providers/docker/agents.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

#include "engine_client.hpp"

namespace hutch::test {
namespace {

/// A container of the user 1234, in which root has added the account `guest`.
struct WithGuest {
  WithGuest() {
    as("root", R"(echo guest:x:2000:2001::/tmp/guest:/bin/sh >>/etc/passwd
                  echo staff:x:50:guest >>/etc/group)");
  }

  static DockerOptions options() {
    auto options = engine().options();
    options.user = "1234:1234";
    options.env = {{"TOKEN", "secret"}};
    options.limits.pids = 100;
    return options;
  }

  std::string as(std::string user, std::string shell) const {
    const auto run = must(box.exec({.shell = std::move(shell), .user = std::move(user)}));
    INFO(run.err);
    REQUIRE(run.ok());
    return run.out;
  }

  /// Starts a sleeper as `guest`, with a child that has left its session.
  Process start_sleepers() const {
    auto process = must(box.spawn({.shell = "setsid sleep 100 & exec sleep 100", .user = "guest"}));
    REQUIRE(eventually([&] { return states_of_sleepers() == "SS"; }));
    return process;
  }

  /// Asks the engine, which does not wake the sandbox.
  static std::string states_of_sleepers() {
    return docker_says({"exec", docker_says({"ps", "-q"}).substr(0, 12), "sh", "-c",
                        R"(ps -o comm,stat | awk '$1 == "sleep" { printf "%.1s", $2 }')"});
  }

  Runtime runtime = runtime_with(options());
  Sandbox box = must(runtime.sandbox("s"));
};

TEST_CASE_METHOD(WithGuest, "another user has its account's ids and home, and no more privilege") {
  CHECK(as("guest", "id -u; id -G; pwd; echo $HOME $TOKEN $FROM_IMAGE") ==
        "2000\n2001 50\n/home/user\n/tmp/guest secret yes\n");
  CHECK(as("guest:staff", "id -u; id -g") == "2000\n50\n");
  CHECK(as("4321:root", "id -u; id -g") == "4321\n0\n");
  CHECK(as("root", "id -u; grep -E 'Cap(Bnd|Eff)|NoNewPrivs' /proc/self/status") ==
        "0\nCapEff:\t0000000000000000\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\n");
  CHECK(as("", "id -u") == "1234\n");
  CHECK_THAT(error_of(box.exec({.shell = "true", .user = "guest:absent"})).message,
             Catch::Contains("no group 'absent'"));
}

TEST_CASE_METHOD(WithGuest, "a change to an account takes effect at the next call") {
  CHECK(as("guest", "id -G") == "2001 50\n");
  as("root", "echo audio:x:29:guest >>/etc/group");
  CHECK(as("guest", "id -G") == "2001 29 50\n");
  as("root", "sed -i /guest/d /etc/passwd");
  CHECK(error_of(box.exec({.shell = "true", .user = "guest"})).code == Errc::invalid_argument);
}

TEST_CASE_METHOD(WithGuest, "a user has one agent, however many calls come at once") {
  std::vector<Pending<ExecResult>> runs;
  runs.reserve(5);
  auto written = box.files().as("guest").write_async("/tmp/file", "");
  for (int count = 0; count < 5; ++count) {
    runs.push_back(box.exec_async({.shell = "cat", .input = "fed", .user = "guest"}));
  }
  for (auto& run : runs) {
    CHECK(must(run.get()).out == "fed");
  }
  must(written.get());
  CHECK(as("1234:1234", "ps -o comm | grep -c '^agent'") == "3\n");
}

TEST_CASE_METHOD(WithGuest, "file calls have the rights of their user") {
  const auto files = box.files().as("guest");
  must(files.write_all({{.path = "/tmp/private", .content = "mine", .mode = 0600}}));
  CHECK(must(box.files().stat("/tmp/private")).owner == "guest");
  CHECK(must(files.read("/tmp/private")) == "mine");
  CHECK(error_of(box.files().read("/tmp/private")).code == Errc::permission_denied);
  CHECK(error_of(files.write("/etc/passwd", "")).code == Errc::permission_denied);
}

TEST_CASE_METHOD(WithGuest, "beside a mount, a caller can name no other user") {
  const TemporaryDirectory host;
  must(box.add_mount({.host = host.path(), .guest = "/data", .read_only = true}));
  must(box.stop());
  CHECK(as("1234:1234", "id -u") == "1234\n");
  CHECK(error_of(box.exec({.shell = "true", .user = "root"})).code == Errc::permission_denied);
  CHECK(error_of(box.files().as("root").list("/data")).code == Errc::permission_denied);
}

TEST_CASE_METHOD(WithGuest, "another user's commands are paused, killed and stopped") {
  const auto killed = start_sleepers();
  must(box.pause());
  CHECK(states_of_sleepers() == "TT");
  must(box.start());
  CHECK(states_of_sleepers() == "SS");
  CHECK(must(killed.kill()));
  CHECK(states_of_sleepers().empty());

  const auto stopped = start_sleepers();
  must(box.stop());
  CHECK(must(stopped.wait()).ending == Ending::killed);
  CHECK(docker_says({"ps", "-q"}).empty());
  CHECK(as("guest", "id -u") == "2000\n");
}

TEST_CASE_METHOD(WithGuest, "a command that times out before its agent is there does not run") {
  const auto run = must(
      box.exec({.shell = "sleep 0.5; touch /tmp/ran", .timeout = Duration{1}, .user = "guest"}));
  CHECK(run.ending == Ending::timed_out);
  CHECK(as("guest", "ps -o comm | grep sleep; ls /tmp").empty());
}

TEST_CASE_METHOD(WithGuest, "a stopped agent still kills, and a killed one loses the run") {
  const auto stopper = must(box.spawn({.shell = R"(until rm go; do sleep 0.01; done
                                                   kill -STOP -1; touch /tmp/done; sleep 100)",
                                       .user = "guest"}));
  must(box.files().write("go", ""));
  REQUIRE(eventually([&] { return box.files().stat("/tmp/done").has_value(); }));
  CHECK(must(stopper.kill()));
  CHECK(error_of(box.exec({.shell = "kill -KILL -1; sleep 100", .user = "guest"})).code ==
        Errc::sandbox_lost);
  CHECK(as("guest", "ps -o comm | grep sleep; ls /tmp") == "done\n");
}

TEST_CASE_METHOD(WithGuest, "an agent that the pids limit has no room for fails only its call") {
  std::vector<Process> sleepers;
  for (int count = 0; count < 100; ++count) {
    if (auto sleeper = box.spawn({.argv = {"sleep", "100"}})) {
      sleepers.push_back(std::move(*sleeper));
    }
  }
  CHECK_THAT(error_of(box.exec({.shell = "true", .user = "guest"})).message,
             Catch::Contains("pids"));
  for (const auto& sleeper : sleepers) {
    CHECK(must(sleeper.kill()));
  }
  CHECK(as("guest", "id -u") == "2000\n");
}

TEST_CASE("a run has a bounded number of agents") {
  const auto runtime = runtime_with(engine().options());
  const auto box = must(runtime.sandbox("s"));
  const auto run_as = [&](std::size_t user) {
    return box.exec({.argv = {"true"}, .user = std::to_string(user)});
  };
  for (std::size_t user = 1; user <= docker::max_other_users; ++user) {
    must(run_as(user));
  }
  CHECK(error_of(run_as(1000)).code == Errc::resource_exhausted);
  must(run_as(1));
  must(box.stop());
  must(run_as(1000));
}

}  // namespace
}  // namespace hutch::test
