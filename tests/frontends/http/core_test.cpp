#include <atomic>
#include <filesystem>
#include <random>

#include <hutch/frontends/http/access.hpp>
#include <hutch/frontends/http/server.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

#include "raw_client.hpp"

namespace hutch::http {
namespace {

using namespace std::chrono_literals;
using namespace test;
using Catch::Contains;
using Catch::EndsWith;
using Catch::StartsWith;

struct Observed {
  std::atomic<std::size_t> flooded = 0;
  std::atomic<bool> left = false;
  std::atomic<bool> dropped = false;
};

Reply whole(Exchange& exchange) {
  HUTCH_AWAIT_LET(body, exchange.read_all(1000));
  Response response;
  response.body = fmt::format("[{}|{}|{}]", exchange.request.parameter("name"),
                              exchange.request.query("q").value_or(""), body);
  response.headers.emplace_back("X-Name", exchange.request.parameter("name"));
  co_return response;
}

Reply echo(Exchange& exchange) {
  exchange.begin(200, {});
  while (true) {
    HUTCH_AWAIT_LET(piece, exchange.read());
    if (piece.empty()) {
      co_return streamed();
    }
    if (piece == "fail") {
      co_return fail(Errc::internal, "Asked to");
    }
    HUTCH_AWAIT(exchange.write(piece));
  }
}

Reply flood(Exchange& exchange, Observed& observed) {
  exchange.begin(200, {});
  const Bytes piece{std::string(std::size_t{64} << 10, 'x')};
  while (observed.flooded < std::size_t{256} << 20) {
    HUTCH_AWAIT(exchange.write(piece));
    observed.flooded += piece.size();
  }
  co_return streamed();
}

Reply idle(Exchange& exchange, Observed& observed) {
  const std::shared_ptr<void> on_drop{nullptr, [&](void*) { observed.dropped = true; }};
  const std::stop_callback on_leave{exchange.left(), [&] { observed.left = true; }};
  exchange.begin(200, {});
  exchange.keep_alive(5ms, "ping");
  co_await sleep(1h);
  co_return streamed();
}

Reply throwing(Exchange& /*exchange*/) {
  co_await sleep(0ms);
  throw std::runtime_error{"on purpose"};
}

struct Fixture {
  explicit Fixture(ServerLimits limits = {}) : server(must(Server::listen({.limits = limits}))) {
    router.add("POST", "/whole/{name}", whole);
    router.add("POST", "/echo", echo);
    router.add("GET", "/throw", throwing);
    router.add("GET", "/flood", [this](Exchange& exchange) { return flood(exchange, observed); });
    router.add("GET", "/idle", [this](Exchange& exchange) { return idle(exchange, observed); });
    server->start({{.serve = [this](Exchange& exchange) { return router.serve(exchange); }}});
  }

  RawClient connect(std::string_view words) const { return RawClient{server->port(), words}; }

  Observed observed;
  Router router;
  std::unique_ptr<Server> server;
};

constexpr std::string_view plain_request = "POST /whole/a HTTP/1.1\r\n\r\n";
const std::string chunked_echo = "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";

TEST_CASE("requests on one connection are answered in order, with their parts decoded") {
  const Fixture fixture;
  auto client = fixture.connect(
      "POST /whole/a%2Fb+c?q=x+%26y HTTP/1.1\r\ncontent-length: 2\r\n\r\nhi"
      "GET /whole/a HTTP/1.1\r\n\r\n"
      "GET /whole/ HTTP/1.1\r\n\r\n"
      "GET /throw HTTP/1.1\r\n\r\n"
      "POST /whole/x%0D%0AEvil:%201 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n"
      "Connection: close\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\n\r\n");
  CHECK_THAT(client.read_through("]"), StartsWith("HTTP/1.1 200") && EndsWith("[a/b+c|x &y|hi]"));
  CHECK_THAT(client.read_through("takes POST\n"), Contains(" 405 ") && Contains("Allow: POST"));
  CHECK_THAT(client.read_through("route"), Contains(" 404 "));
  CHECK_THAT(client.read_through("on purpose"), Contains(" 500 "));
  CHECK_THAT(client.read_to_end(), Contains("X-Name: x  Evil: 1\r\n") && EndsWith("||abc]"));
}

TEST_CASE("a reply streams while its request does, and a failed one never ends properly") {
  const Fixture fixture;
  auto client = fixture.connect(chunked_echo + "3\r\none\r\n");
  client.read_through("3\r\none\r\n");
  SECTION("success") {
    client.send("0\r\n\r\n");
    CHECK(client.read_through("\r\n\r\n") == "0\r\n\r\n");
  }
  SECTION("failure") {
    client.send("4\r\nfail\r\n");
    CHECK(client.read_to_end().empty());
  }
}

TEST_CASE("a client that expects 100 gets it only when its body is wanted") {
  const Fixture fixture;
  const std::string head = "POST /whole/a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: ";
  auto client = fixture.connect(head + "1\r\n\r\n");
  CHECK(client.read_through("\r\n\r\n") == "HTTP/1.1 100 Continue\r\n\r\n");
  client.send("x");
  CHECK_THAT(client.read_through("]"), EndsWith("x]"));
  CHECK_THAT(fixture.connect(head + "1001\r\n\r\n").read_to_end(), StartsWith("HTTP/1.1 413"));
}

TEST_CASE("what is malformed, too large or too slow is refused with its status") {
  const Fixture fixture{{.header_time = 300ms, .body_stall_time = 50ms}};
  const std::string post = "POST /whole/a HTTP/1.1\r\n";
  const std::string chunked = post + "Transfer-Encoding: chunked\r\n\r\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"400", "nonsense\r\n\r\n"},
      {"400", "GET http://localhost/ HTTP/1.1\r\n\r\n"},
      {"400", post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"},
      {"400", post + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"},
      {"400", post + "Transfer-Encoding: gzip\r\n\r\n"},
      {"400", chunked + "zz\r\n"},
      {"408", post},
      {"408", post + "Content-Length: 5\r\n\r\nab"},
      {"413", chunked + "400\r\n" + std::string(1024, 'x') + "\r\n"},
      {"413", post + "Content-Length: 4000000\r\n\r\n" + std::string(4'000'000, 'x')},
      {"431", post + "X: " + std::string(70'000, 'x')},
  };
  for (const auto& [status, request] : cases) {
    INFO(request.substr(0, 100));
    CHECK_THAT(fixture.connect(request).read_to_end(), StartsWith("HTTP/1.1 " + status));
  }
}

TEST_CASE("a connection that rests too long is closed") {
  const Fixture fixture{{.idle_time = 20ms}};
  CHECK_THAT(fixture.connect(plain_request).read_to_end(), EndsWith("[a||]"));
}

TEST_CASE("a connection over the limit gets 503, and one that closes makes room") {
  const Fixture fixture{{.connections = 1}};
  auto first = fixture.connect(plain_request);
  first.read_through("]");
  CHECK_THAT(fixture.connect(plain_request).read_to_end(),
             Contains(" 503 ") && Contains("limit of 1 connections"));
  first.close();
  CHECK(eventually([&] {
    return fixture.connect(plain_request).read_through("\r\n") == "HTTP/1.1 200 OK\r\n";
  }));
}

TEST_CASE("stalled clients hold up their own replies and nobody else's") {
  const Fixture fixture;
  const auto silent = fixture.connect("");
  const auto half_spoken = fixture.connect("POST /whole/a HTTP/1.1\r\nContent-Length: 9\r\n\r\nx");
  const auto deaf = fixture.connect("GET /flood HTTP/1.1\r\n\r\n");
  REQUIRE(eventually([&] { return fixture.observed.flooded > 0; }));
  for (int round = 0; round < 200; ++round) {
    fixture.connect(plain_request).read_through("[a||]");
  }
  CHECK(fixture.observed.flooded < std::size_t{64} << 20);
}

TEST_CASE("a quiet stream is kept alive, and its handler learns that the client has left") {
  Fixture fixture;
  auto client = fixture.connect("GET /idle HTTP/1.1\r\n\r\n");
  client.read_through("ping\r\n4\r\nping");
  CHECK_FALSE(fixture.observed.left);
  client.close();
  CHECK(eventually([&] { return fixture.observed.left.load(); }));
  CHECK_FALSE(fixture.observed.dropped);
  fixture.server.reset();
  CHECK(fixture.observed.dropped);
}

TEST_CASE("plain HTTP is refused off loopback, and so is a port that is taken") {
  CHECK_THAT(error_of(Server::listen({.address = "0.0.0.0"})).message, Contains("--behind-proxy"));
  CHECK_THAT(error_of(Server::listen({.address = "nowhere"})).message, Contains("IP address"));
  const Fixture fixture;
  CHECK(error_of(Server::listen({.port = fixture.server->port()})).code == Errc::already_exists);
}

TEST_CASE("on loopback only loopback names and the domain are answered to") {
  const HostNames names{GENERATE("127.0.0.1", "127.0.0.2", "::1"), "Hutch.example.org:8443"};
  for (const auto* host : {"", "localhost", "LOCALHOST.:1", "80-a.localhost:7411", "127.0.0.9:80",
                           "[::1]:7411", "hutch.example.org", "80-a.hutch.example.org:443"}) {
    INFO(host);
    CHECK(names.check(host));
  }
  for (const auto* host : {"example.org", "nothutch.example.org", "hutch.example.org.example.net",
                           "localhost.example.net", "notlocalhost", "127.0.0.1.example.net",
                           "0.0.0.0:7411", "192.0.2.1", "example.net:.localhost", "\xff"}) {
    INFO(host);
    CHECK_THAT(error_of(names.check(host)).message, Contains("--domain"));
  }
  CHECK_FALSE(HostNames("127.0.0.1", "").check("example.org."));
  CHECK(HostNames("0.0.0.0", "hutch.example.org").check("example.net"));
}

TEST_CASE("a generated key is its owner's alone, and stays") {
  namespace fs = std::filesystem;
  const TemporaryDirectory directory;
  const auto key = must(load_or_make_key(directory / "key"));
  CHECK_THAT(key, Catch::Matches("e2b_[0-9a-f]{40}"));
  CHECK(fs::status(directory / "key").permissions() ==
        (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(must(load_or_make_key(directory / "key")) == key);
  CHECK(must(load_or_make_key(directory / "other")) != key);
  fs::permissions(directory / "key", fs::perms::others_read, fs::perm_options::add);
  CHECK_THAT(error_of(load_or_make_key(directory / "key")).message, Contains("Other users"));
}

TEST_CASE("a token is for one key, one sandbox and one purpose") {
  const Access access{"secret"};
  const auto token = access.sandbox_token("a");
  CHECK(Access{"secret"}.is_sandbox_token("a", token));
  CHECK_FALSE(Access{"other"}.is_sandbox_token("a", token));
  CHECK_FALSE(access.is_sandbox_token("b", token));
  CHECK_FALSE(access.is_sandbox_token("a", access.port_token("a")));
  CHECK_FALSE(access.is_key(token));
  CHECK_FALSE(access.is_key("secre"));
  CHECK(access.holds_credential("Bearer secret"));
  CHECK(access.holds_credential("x=" + access.port_token("b")));
  CHECK_FALSE(access.holds_credential("secretary"));
}

TEST_CASE("any bytes survive percent-encoding") {
  std::mt19937 random{1};
  for (std::string bytes; bytes.size() < 300; bytes += static_cast<char>(random())) {
    REQUIRE(percent_decode(percent_encode(bytes)) == bytes);
  }
}

}  // namespace
}  // namespace hutch::http
