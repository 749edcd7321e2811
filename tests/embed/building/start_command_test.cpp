#include "workshop.hpp"

namespace hutch::test {
namespace {

using namespace std::chrono_literals;

struct WithStart : Workshop {
  Sandbox open_with(const StartCommand& start) {
    must(templates.import_from(top / "root", "served", {.start = start}));
    return open("served");
  }
};

TEST_CASE_METHOD(WithStart, "each start runs the start command and waits for the ready check") {
  const std::string command = "sleep 0.1; echo run >> /runs; : > /dev/shm/ready; exec sleep 600";
  const Sandbox box = open_with({.command = command, .ready = "test -e /dev/shm/ready"});
  CHECK(must(box.exec({.shell = "cat /runs"})).out == "run\n");
  const auto listed = must(box.processes());
  REQUIRE(listed.size() == 1);
  CHECK(listed[0].shell == command);
  CHECK(listed[0].running);
  must(box.pause());
  CHECK(must(box.exec({.shell = "cat /runs"})).out == "run\n");
  must(box.stop());
  CHECK(must(box.exec({.shell = "cat /runs"})).out == "run\nrun\n");
}

TEST_CASE_METHOD(WithStart, "a check that never passes fails the start, with both outputs") {
  const Sandbox box = open_with({.command = "echo $((6 * 7)); exec sleep 600",
                                 .ready = "echo $((5 * 5)) >&2; false",
                                 .ready_timeout = 1s});
  const Error error = error_of(box.start());
  CHECK(error.code == Errc::start_failed);
  CHECK_THAT(error.message, Catch::Contains("did not pass within 1s") &&
                                Catch::Contains("The check printed: 25") &&
                                Catch::Contains("The start command printed: 42"));
}

TEST_CASE_METHOD(WithStart, "a check that hangs fails the start at its timeout") {
  CHECK(error_of(open_with({.ready = "sleep 600", .ready_timeout = 50ms}).start()).code ==
        Errc::start_failed);
}

TEST_CASE_METHOD(WithStart, "a start command that fails ends the wait") {
  const Sandbox box =
      open_with({.command = "echo $((6 * 7)); exit 3", .ready = "false", .ready_timeout = 1h});
  CHECK_THAT(error_of(box.start()).message,
             Catch::Contains("exited with code 3") && Catch::Contains("printed: 42"));
}

TEST_CASE_METHOD(WithStart, "a forced destroy ends the wait") {
  const Sandbox box = open_with({.ready = "false", .ready_timeout = 1h});
  auto starting = box.start_async();
  REQUIRE(eventually([&] { return must(box.info()).status == Status::starting; }));
  must(box.destroy({.force = true}));
  CHECK_FALSE(starting.get());
}

TEST_CASE_METHOD(WithStart, "a running start command lets a sandbox become idle") {
  open_with({.command = "exec sleep 600"});
  const Sandbox box =
      must(runtime.sandbox("idle", {.template_name = "served",
                                    .expiry = {.idle = 50ms, .on_idle = ExpiryAction::stop}}));
  must(box.start());
  CHECK(eventually([&] { return must(box.info()).status == Status::stopped; }));
}

TEST_CASE_METHOD(WithStart, "a build inherits its base's start command, and does not run it") {
  open_with({.command = "echo run >> /runs", .ready = "test -s /runs"});
  must(build("FROM served\nRUN test ! -e /runs"));
  CHECK(output("cat /runs") == "run\n");
}

}  // namespace
}  // namespace hutch::test
