#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>

#include <contract/watching.hpp>
#include <hutch/providers/host/host.hpp>
#include <hutch/providers/local/local.hpp>
#include <hutch/providers/parts/launcher/refusals.hpp>
#include <hutch/providers/services.hpp>

#include "host_view.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;

Runtime runtime_with(LocalOptions options) {
  return Runtime{{.sandbox = [options](const SessionContext&) { return local_sandbox(options); }}};
}

Errc root_cause(const Error& error) {
  return error.cause.value_or(error.code);
}

TEST_CASE("AppArmor is blamed only where it restricts user namespaces") {
  const guest::Refused refused{.error = GENERATE(EPERM, EACCES),
                               .suspect = guest::Refused::Suspect::namespaces};
  CHECK_THAT(explain(refused, "raise the loopback", true).value().message,
             Contains("kernel.apparmor_restrict_unprivileged_userns=0") &&
                 Contains("cannot raise the loopback"));
  CHECK_THAT(explain(refused, "raise the loopback", false).value().message,
             Contains("denies user namespaces"));
}

TEST_CASE("malformed options fail the start") {
  const std::vector<LocalOptions> malformed{{.env = {{"A=B", "c"}}},
                                            {.working_directory = std::string{"a\0b", 3}},
                                            {.allow = {"not a host"}}};
  for (const auto& options : malformed) {
    const auto runtime = runtime_with(options);
    CHECK(root_cause(error_of(must(runtime.sandbox("a")).start())) == Errc::invalid_argument);
  }
}

TEST_CASE("the options' directory is made, and their variables override the defaults") {
  const auto runtime = runtime_with({.env = {{"LANG", "C"}}, .working_directory = "work/here"});
  const auto box = must(runtime.sandbox("a"));
  CHECK(Contract::output_of(box, "pwd; echo $LANG") == "/home/user/work/here\nC\n");
  CHECK(must(box.info()).working_directory == "/home/user/work/here");
}

TEST_CASE("the instructions tell the network and the limits as they are") {
  CHECK_THAT(local_sandbox()->describe().instructions,
             Contains("no network access") && !Contains("Limits"));
  const auto open = local_sandbox({.limits = {.pids = 50}, .allow = {"example.org:443"}});
  CHECK_THAT(open->describe().instructions,
             Contains("example.org:443") && Contains("50 processes") && !Contains("no network"));
}

TEST_CASE_METHOD(Contract, "a command that locks its own home does not lock the sandbox for good") {
  output_of("chmod 0 /home/user /tmp");
  must(box.stop());
  CHECK(output_of("touch a /tmp/a && echo fine") == "fine\n");
}

// UBSan needs a spare descriptor to check a virtual call, and reports the call if it gets none.
#ifndef __SANITIZE_ADDRESS__
TEST_CASE_METHOD(Contract, "running out of descriptors is resource_exhausted, and passes") {
  const auto spare = must(runtime.sandbox("spare"));
  must(box.start());
  rlimit normal{};
  REQUIRE(::getrlimit(RLIMIT_NOFILE, &normal) == 0);
  const rlimit none{.rlim_cur = 1, .rlim_max = normal.rlim_max};
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &none) == 0);
  const auto run = box.exec({.argv = {"true"}});
  const auto start = spare.start();
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &normal) == 0);

  CHECK(error_of(run).code == Errc::resource_exhausted);
  CHECK(root_cause(error_of(start)) == Errc::resource_exhausted);
  CHECK(output_of("echo fine") == "fine\n");
  CHECK(output_of(spare, "echo fine") == "fine\n");
}
#endif

TEST_CASE("a start that is called off leaves no process and no files") {
  const auto services = must(Services::open({}));
  const auto provider = local_sandbox();
  std::stop_source source;
  source.request_stop();
  const Step step{.services = *services, .id = "a", .stop = source.get_token()};
  CHECK(error_of(provider->create(step)).code == Errc::cancelled);
  CHECK(descendants() == descendants("hutch-launcher"));
  CHECK_FALSE(must(provider->find(step)));
}

TEST_CASE("the start after a guest was killed removes a write's temporary file") {
  const Runtime runtime{{.sandbox = [](const SessionContext&) { return local_sandbox(); }}};
  const auto box = must(runtime.sandbox("a"));
  must(box.exec({.shell = "touch kept .hutch-write-1"}));
  const auto guests = descendants("hutch-guest");
  REQUIRE(guests.size() == 1);
  REQUIRE(::kill(guests.front(), SIGKILL) == 0);
  REQUIRE(eventually([&] { return must(box.status()) != Status::running; }));
  must(box.start());
  CHECK(must(box.exec({.shell = "ls -A"})).out == "kept\n");
}

TEST_CASE("a killed guest is sandbox_lost, its commands end, and the files remain") {
  const bool confined = GENERATE(true, false);
  const Runtime runtime{{.sandbox = [confined](const SessionContext&) {
    return confined ? local_sandbox() : host_sandbox();
  }}};
  const auto box = must(runtime.sandbox("a"));
  const auto process = must(box.spawn({.shell = "echo kept >note; setsid sleep 100 & wait"}));
  REQUIRE(eventually([] { return descendants("sleep").size() == 1; }));
  const pid_t sleeper = descendants("sleep").front();
  const auto guests = descendants("hutch-guest");
  REQUIRE(guests.size() == 1);

  REQUIRE(::kill(guests.front(), SIGKILL) == 0);
  CHECK(error_of(process.wait()).code == Errc::sandbox_lost);
  CHECK(eventually([&] { return status_of(sleeper, "Name").empty(); }));
  CHECK(Contract::output_of(box, "cat note") == "kept\n");
}

}  // namespace
}  // namespace hutch::test
