#include <algorithm>

#include "joined.hpp"

using namespace hutch;
using namespace hutch::test;

namespace {

/// Runs the example of a CAF application, and returns what it printed.
std::string run_application(const std::string& address, const std::filesystem::path& certificates) {
  const Runtime host{{.sandbox = [](const SessionContext& /*session*/) { return host_sandbox(); }}};
  const auto run = must(
      must(host.sandbox("example")).exec({.argv = {APPLICATION_EXAMPLE, address, certificates}}));
  CHECK(run.err.empty());
  return run.out;
}

}  // namespace

TEST_CASE_METHOD(Joinable, "a CAF application drives a sandbox through its owner or another node") {
  const auto owner = node("a");
  const auto box = must(owner->sandbox("chat-42"));
  const auto other = node("b");
  const auto through = GENERATE(true, false) ? owner.id() : other.id();
  const auto nodes = must(owner.cluster.nodes());
  const auto entry = std::ranges::find(nodes, through, &NodeInfo::id);
  REQUIRE(entry != nodes.end());

  CHECK(run_application(entry->address, directory / "certs") ==
        "42\ndestroyed: Cannot start a destroyed sandbox\n");
  CHECK(error_of(box.start()).code == Errc::destroyed);
}
