#include <sys/resource.h>

#include <csignal>

#include <fmt/core.h>

#include <hutch/messages/session.hpp>

#include "fixture/served.hpp"

namespace hutch::test {

TEST_CASE("a server raises its limit on descriptors, and its commands keep the usual one") {
  rlimit before{};
  REQUIRE(::getrlimit(RLIMIT_NOFILE, &before) == 0);
  const rlimit usual{.rlim_cur = 1024, .rlim_max = before.rlim_max};
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &usual) == 0);
  const Served served;
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &before) == 0);

  rlimit servers{};
  REQUIRE(::prlimit(served.pid(), RLIMIT_NOFILE, nullptr, &servers) == 0);
  CHECK(servers.rlim_cur == before.rlim_max);
  CHECK(served.sh("hutch exec s -- sh -c 'ulimit -Sn; ulimit -Hn'").out ==
        fmt::format("1024\n{}\n", before.rlim_max));
}

TEST_CASE("a killed server leaves no process of a paused sandbox") {
  Served served;
  const auto name = make_uid();
  const Json command{{"argv", {"bash", "-c", fmt::format("exec -a {} sleep 100", name)}}};
  const auto runs = [&] { return sh(fmt::format("pgrep -f '^{}'", name)).status == 0; };
  must(served.call("POST", "s/processes", command.dump()));
  REQUIRE(eventually(runs));
  REQUIRE(served.sh("hutch pause s").status == 0);

  served.end(SIGKILL);
  CHECK(eventually([&] { return !runs(); }));
  served.restart();
  CHECK(served.sh("hutch exec s -- echo again").out == "again\n");
}

}  // namespace hutch::test
