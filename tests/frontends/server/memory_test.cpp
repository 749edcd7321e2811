#include <fmt/core.h>

#include <hutch/messages/session.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/parts/limits/cgroup.hpp>
#include <support/cgroups.hpp>

#include "fixture/served.hpp"

namespace hutch::test {
namespace {

/// A server on a machine with 256 MiB of memory. Each test's commands take at most 600 MiB, even if
/// that limit should fail.
struct SmallMachine {
  /// Says whether the server could be put on it.
  bool start() {
    ask_for_cgroups();
    auto made = Cgroup::create(must(CommonGroups::open({.name = "hutch-test-" + make_uid()})),
                               "machine", {.memory = 256 << 20});
    if (lacks_cgroups(made)) {
      return false;
    }
    group = must(std::move(made));
    served.emplace();
    REQUIRE(write_kernel_file(group->places().at(0).directory / "cgroup.procs",
                              std::to_string(served->pid())) == 0);
    bystander = must(served->call("POST", "neighbour/processes", R"({"argv": ["sleep", "600"]})"));
    return true;
  }

  Json run(const std::string& session, const std::string& shell) const {
    const Json command{{"argv", {"bash", "-c", shell}}, {"timeout_ms", 120'000}};
    return must(served->call("POST", session + "/exec", command.dump()));
  }

  void check_nothing_else_was_harmed() const {
    const auto route = "neighbour/processes/" + bystander.at("pid").dump();
    CHECK(must(served->call("GET", route))["running"] == true);
    CHECK(run("agent", "echo alive")["stdout"] == "alive\n");
  }

  std::shared_ptr<Cgroup> group;
  std::optional<Served> served;
  Json bystander;
};

/// Shell text that starts workers, each of which holds its memory until it is killed. It ends with
/// the status of the first that is.
std::string crowd(int workers, int mebibytes) {
  return fmt::format(
      "mkfifo full; exec 3<>full; for i in $(seq {}); do dd if=/dev/zero bs={}M count=1 >&3 & "
      "done; wait -n; status=$?; kill -9 $(jobs -p); rm full; exit $status",
      workers, mebibytes);
}

}  // namespace

TEST_CASE_METHOD(SmallMachine, "when memory runs out, commands die though each is small") {
  if (!start()) {
    return;
  }
  CHECK(run("agent", crowd(200, 3))["ending"] == "out_of_memory");
  check_nothing_else_was_harmed();
}

TEST_CASE_METHOD(SmallMachine, "a command that fails after losing a worker is told of the memory") {
  if (!start()) {
    return;
  }
  const auto failed = run("agent", "dd if=/dev/zero of=/dev/null bs=512M count=1 || exit 2");
  CHECK(failed["exit_code"] == 2);
  CHECK_THAT(failed["stderr"].get<std::string>(), Catch::Contains("memory ran out"));
  CHECK(run("agent", "exit 2")["stderr"] == "");
}

TEST_CASE_METHOD(SmallMachine, "/dev/shm fills up before memory does, and can be emptied") {
  if (!start()) {
    return;
  }
  const auto filled = run("agent", "dd if=/dev/zero of=/dev/shm/big bs=1M count=512");
  CHECK_THAT(filled["stderr"].get<std::string>(), Catch::Contains("No space left"));
  CHECK(run("agent", "stat -c %s /dev/shm/big")["stdout"] == fmt::format("{}\n", 16 << 20));
  for (const auto* other : {"second", "third", "fourth", "fifth"}) {
    CHECK(run(other, "dd if=/dev/zero of=/dev/shm/big bs=1M count=20")["exit_code"] == 1);
  }
  CHECK(run("agent", "echo x >/dev/elsewhere")["exit_code"] == 1);
  CHECK(run("agent", "rm /dev/shm/big && echo again >/dev/shm/small")["exit_code"] == 0);
  check_nothing_else_was_harmed();
}

}  // namespace hutch::test
