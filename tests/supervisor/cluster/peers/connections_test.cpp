#include <hutch/supervisor/cluster/peers/tls/address.hpp>

#include "far_node.hpp"

using namespace hutch;
using namespace hutch::cluster;
using namespace hutch::test;
using namespace std::chrono_literals;
using Catch::Contains;
namespace fs = std::filesystem;

TEST_CASE("an address needs a host and a port") {
  CHECK(must(split_address("[::1]:80")).host == "::1");
  CHECK(must(split_address("node:0")).port == 0);
  for (const auto* address : {"", "80", ":80", "a:", "a:b", "a:-1", "a:65536", "a:1 ", "::1:80"}) {
    CHECK(error_of(split_address(address)).code == Errc::invalid_config);
  }
}

TEST_CASE_METHOD(Pair, "two nodes can first ask each other at the same moment") {
  const auto back = client.listen();
  auto there = client.ask(peer, "there");
  must(server.ask(back, "back").get());
  must(there.get());
}

TEST_CASE_METHOD(Pair, "stopping answers open requests and later ones, and the peer hears") {
  auto hanging = client.ask(peer, "hang");
  REQUIRE(server.will_note("hang"));
  client.peers().stop();
  CHECK(error_of(hanging.get()).code == Errc::cancelled);
  CHECK(error_of(client.ask(peer, "late").get()).code == Errc::cancelled);
  CHECK(server.will_note("gone client"));
}

TEST_CASE_METHOD(Pair, "a peer's old connection is gone before its new one is served") {
  REQUIRE(client.reaches(peer));
  must(Node{"client", certificates.path()}.ask(peer, "again").get());
  CHECK_THAT(server.notes(), Catch::StartsWith("ping\ngone client\nagain\n"));
}

TEST_CASE_METHOD(Pair, "another node at a peer's address is not asked") {
  const auto error = error_of(client.ask({"earlier", peer.address}, "ping").get());
  CHECK(error.code == Errc::node_unavailable);
  CHECK_THAT(error.message, Contains("node server answers at that address"));
  CHECK(error_of(server.ask(peer, "ping").get()).code == Errc::node_unavailable);
  CHECK(error_of(client.ask({"server", "nonsense"}, "ping").get()).code == Errc::node_unavailable);
  CHECK(server.notes().empty());
}

TEST_CASE_METHOD(Pair, "a port that is taken is reported") {
  CHECK_THAT(error_of(client.peers().listen(peer.address)).message,
             Contains(peer.address) && Contains("in use"));
}

TEST_CASE_METHOD(Pair, "a killed peer is unavailable at once, and is reached when it is back") {
  std::optional<FarNode> far{certificates.path()};
  const auto address = far->peer();
  auto hanging = client.ask(address, "hang");
  REQUIRE(client.reaches(address));
  far.reset();
  REQUIRE(hanging.wait_for(2s) == std::future_status::ready);
  const auto lost = error_of(hanging.get());
  CHECK(lost.code == Errc::node_unavailable);
  CHECK_THAT(lost.message, Contains("may or may not have run"));
  CHECK_THAT(error_of(client.ask(address, "ping").get()).message, Contains("Connection refused"));

  far.emplace(certificates.path(), address.address);
  CHECK(must(client.ask(address, "notes").get()).get_as<std::string>(0) == "notes\n");
}

TEST_CASE_METHOD(Pair, "a stopped peer is unavailable within 5 s, and resumes with nothing stale") {
  const FarNode far{certificates.path()};
  auto hanging = client.ask(far.peer(), "hang");
  REQUIRE(client.reaches(far.peer()));
  far.stop();
  const auto limit = deadline_after(5s);
  std::array requests{std::move(hanging), client.ask(far.peer(), "stale"),
                      client.ask(far.peer(), "stale", noise(std::size_t{4} << 20)),
                      server.ask(far.peer(), "stale")};
  for (auto& request : requests) {
    REQUIRE(request.wait_until(limit) == std::future_status::ready);
    CHECK(error_of(request.get()).code == Errc::node_unavailable);
  }
  far.resume();
  const auto notes = must(client.ask(far.peer(), "notes").get()).get_as<std::string>(0);
  CHECK_THAT(notes, Contains("gone client") && !Contains("stale"));
}

TEST_CASE_METHOD(Pair, "connections that end leave no descriptor behind") {
  const auto descriptors = [] {
    return std::distance(fs::directory_iterator{"/proc/self/fd"}, {});
  };
  const auto before = descriptors();
  for (int round = 0; round < 5; ++round) {
    CHECK(Node{"passing", certificates.path()}.reaches(peer));
    CHECK_FALSE(client.reaches({"other", peer.address}));
  }
  CHECK(eventually([&] { return descriptors() == before; }));
}
