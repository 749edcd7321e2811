#include <csignal>

#include "fixture/served.hpp"

namespace hutch::test {

TEST_CASE("a client that leaves during a slow start does not use up the report of lost files") {
  const auto [head, body] = GENERATE(table<std::string, std::string>(
      {{"POST /v1/sandboxes/s/exec", R"({"shell": "touch ran"})"},
       {"POST /v1/sandboxes/s/processes", R"({"shell": "touch ran"})"},
       {"POST /mcp/s", R"({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params":
           {"name": "execute_command", "arguments": {"command": "touch ran"}}})"}}));
  CAPTURE(head);
  Served served{"--config $FILES/hutch.toml", R"(mkdir $FILES/gate
      cat >$FILES/hutch.toml <<END
[profiles.local]
mounts = ["$FILES/gate:/gate"]
on_start = "while [ -e /gate/closed ]; do sleep 0.01; done"
END)"};
  must(served.call("POST", "s/exec", R"({"shell": "touch earlier"})"));
  served.end(SIGTERM);
  REQUIRE(served.sh("rm -r $FILES/state/local; touch $FILES/gate/closed").status == 0);
  served.restart();

  const auto status_is = [&](const char* status) {
    return eventually([&] { return must(served.call("GET", "s"))["status"] == status; });
  };
  // The server counts a request once it is over, which for this one means called off.
  const auto posts_ended = [&] {
    return served.raw("GET /metrics", served.authorization()).read_to_end().find("POST") !=
           std::string::npos;
  };
  {
    const auto leaving =
        served.raw(head, served.authorization() + "Content-Type: application/json\r\n", body);
    REQUIRE(status_is("starting"));
  }
  REQUIRE(eventually(posts_ended));
  REQUIRE(served.sh("rm $FILES/gate/closed").status == 0);
  REQUIRE(status_is("running"));
  CHECK(error_of(served.call("POST", "s/exec", R"({"shell": "ls"})")).code == Errc::files_lost);
  CHECK(must(served.call("POST", "s/exec", R"({"shell": "ls"})"))["stdout"] == "");
}

}  // namespace hutch::test
