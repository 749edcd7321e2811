// Every name here resolves, by a fake, to this machine's loopback.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mock/mock_server.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/network/loopback.hpp>
#include <hutch/providers/parts/network/proxy.hpp>
#include <hutch/providers/services.hpp>
#include <support/checks.hpp>

namespace hutch::test {
namespace {

using Catch::Contains;
using Catch::EndsWith;
using Catch::StartsWith;
using namespace std::chrono_literals;

const Dialer dial_host =
    loopback_dialer([](int family, const std::stop_token&) { return open_tcp_socket(family); });

std::string port_in(const MockServer& server) {
  return server.url().substr(server.url().rfind(':') + 1);
}

std::string pattern(std::size_t size) {
  std::string text;
  for (int number = 0; text.size() < size; ++number) {
    text += std::to_string(number);
  }
  return text;
}

class Client {
 public:
  explicit Client(std::uint16_t port) : socket_(must(dial_host(port, {}))) {
    ::fcntl(socket_.get(), F_SETFL, 0);
  }

  void send(std::string_view bytes) const {
    ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  // Sends, and gives all that comes back until that ends with `end`, or the connection ends.
  std::string ask(std::string_view bytes, std::string_view end = {}) const {
    send(bytes);
    std::string reply;
    std::array<char, 65536> buffer{};
    while (end.empty() || !reply.ends_with(end)) {
      const auto count = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
      if (count <= 0) {
        break;
      }
      reply.append(buffer.data(), count);
    }
    return reply;
  }

  bool has_input() const {
    pollfd state{socket_.get(), POLLIN, 0};
    return ::poll(&state, 1, 0) > 0;
  }

  void close() { socket_.reset(); }

 private:
  Fd socket_;
};

void answer(const MockRequest& request, const MockPeer& peer) {
  if (request.method == "CONNECT") {
    peer.send("HTTP/1.1 200 OK\r\n\r\n");
  } else if (request.target == "/chunked") {
    peer.send("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
    peer.send("100000\r\n" + std::string(0x100000, 'x') + "\r\n0\r\n\r\n");
  } else if (request.target == "/unframed" || request.target == "/nonsense") {
    peer.send(request.target == "/unframed" ? "HTTP/1.0 200 OK\n\nall" : "SSH-2.0\r\n\r\n");
    peer.hang_up();
  } else if (request.method == "HEAD") {
    peer.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n");
  } else {
    peer.reply(200, request.body + "<" + request.target + ">");
  }
}

struct Proxied {
  MockServer server{answer};
  std::string address = "127.0.0.1:" + port_in(server);
  std::string name = "site.test:" + port_in(server);
  std::atomic<int> lookups = 0;
  std::shared_ptr<Services> services = must(Services::open({}));
  std::shared_ptr<Proxy> proxy;
  std::uint16_t port = 0;

  void start(ProxyOptions options) {
    options.resolve = [this](const std::string& host) -> Result<std::vector<IpAddress>> {
      ++lookups;
      if (host == "unknown.test") {
        return fail(Errc::not_found, "No such name");
      }
      return std::vector{*parse_address("127.0.0.2"), *parse_address("127.0.0.1")};
    };
    auto listener = must(listen_on_loopback(must(open_tcp_socket(AF_INET)), 0));
    port = port_of(listener);
    proxy = must(start_proxy(*services, std::move(listener), std::move(options)));
  }

  static std::string get(const std::string& url, std::string_view headers = {}) {
    return fmt::format("GET http://{} HTTP/1.1\r\n{}\r\n", url, headers);
  }

  std::string fetch(const std::string& url) const {
    return Client{port}.ask(get(url, "Connection: close\r\n"));
  }

  Client tunnel(const std::string& endpoint) const {
    Client client{port};
    CHECK_THAT(client.ask("CONNECT " + endpoint + " HTTP/1.1\r\n\r\n", "\r\n\r\n"),
               StartsWith("HTTP/1.1 200"));
    return client;
  }
};

}  // namespace

TEST_CASE_METHOD(Proxied, "a name is looked up once, and only after it has matched a rule") {
  start({.allow = {name, address}});
  CHECK_THAT(fetch("secret.other.test/"),
             StartsWith("HTTP/1.1 403") && Contains("--allow secret.other.test:80"));
  CHECK(lookups == 0);
  CHECK_THAT(fetch(name + "/page"), EndsWith("</page>"));
  CHECK(lookups == 1);
  CHECK(server.requests().at(0).headers.at("host") == name);
}

TEST_CASE_METHOD(Proxied, "neither a name nor a star opens loopback") {
  start({.allow = {"*", name}});
  CHECK_THAT(fetch(name + "/"), StartsWith("HTTP/1.1 403") && Contains("loopback address"));
  CHECK_THAT(Client{port}.ask("CONNECT " + address + " HTTP/1.1\r\n\r\n"),
             StartsWith("HTTP/1.1 403") && Contains("--allow " + address));
  CHECK(server.connections() == 0);
}

TEST_CASE_METHOD(Proxied, "each request on a kept connection is checked") {
  const MockServer other{answer};
  start({.allow = {address}});
  const auto replies =
      Client{port}.ask(get(address + "/1") + "HEAD http://" + address + "/ HTTP/1.1\r\n\r\n" +
                       get(address + "/2") + get("127.0.0.1:" + port_in(other) + "/3"));
  CHECK_THAT(replies, Contains("</1>HTTP/1.1 200") && Contains("</2>HTTP/1.1 403"));
  CHECK(server.requests().size() == 3);
  CHECK(other.connections() == 0);
}

TEST_CASE_METHOD(Proxied, "large bodies pass exactly, as requests and through tunnels") {
  start({.allow = {address}});
  const auto body = pattern(5'000'000);
  const bool tunnelled = GENERATE(false, true);
  const auto client = tunnelled ? tunnel(address) : Client{port};
  const auto request = fmt::format("POST {}/up HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}",
                                   tunnelled ? "" : "http://" + address, body.size(), body);
  for (int round = 0; round < 2; ++round) {
    CHECK(client.ask(request, "</up>").ends_with("\r\n\r\n" + body + "</up>"));
  }
}

TEST_CASE_METHOD(Proxied, "interim, chunked and unframed responses pass") {
  start({.allow = {address}});
  const Client client{port};
  const auto chunked = client.ask(get(address + "/chunked"), "\r\n0\r\n\r\n");
  CHECK(chunked.starts_with("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK"));
  CHECK(std::count(chunked.begin(), chunked.end(), 'x') == 0x100000);
  CHECK(client.ask(get(address + "/unframed")) ==
        "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nall");
}

TEST_CASE_METHOD(Proxied, "a server that cannot be found, reached or understood is a 502") {
  const auto holder = must(listen_on_loopback(must(open_tcp_socket(AF_INET)), 0));
  const auto deaf = fmt::format("127.0.0.2:{}", port_of(holder));
  start({.allow = {"unknown.test", address, deaf}});
  CHECK_THAT(fetch("unknown.test/"), StartsWith("HTTP/1.1 502") && Contains("No such name"));
  CHECK_THAT(fetch(deaf + "/"), StartsWith("HTTP/1.1 502") && Contains("refused"));
  CHECK_THAT(fetch(address + "/nonsense"), StartsWith("HTTP/1.1 502"));
}

TEST_CASE_METHOD(Proxied, "a name's next address is tried when one refuses") {
  start({.allow = {name, address, "127.0.0.2:" + port_in(server)}});
  CHECK_THAT(fetch(name + "/page"), EndsWith("</page>"));
}

TEST_CASE_METHOD(Proxied, "narrowing closes hosts and their tunnels, and opens none") {
  start({.allow = {address}});
  const auto client = tunnel(address);
  must(proxy->narrow(HostRules{"wider.test"}));
  CHECK(client.ask("").empty());
  CHECK_THAT(fetch(address + "/"), Contains("session's own list"));
  CHECK_THAT(fetch("wider.test/"), Contains("--allow wider.test:80"));
  CHECK(error_of(proxy->narrow(HostRules{"a b"})).code == Errc::invalid_argument);
  must(proxy->narrow(std::nullopt));
  CHECK_THAT(fetch(address + "/open"), EndsWith("</open>"));
}

TEST_CASE_METHOD(Proxied, "allowed connections go on through an upstream proxy") {
  start({.allow = {"unknown.test", name}, .upstream = "http://me:pw@" + address});
  CHECK_THAT(fetch("unknown.test/page"), EndsWith("<http://unknown.test/page>"));
  CHECK_THAT(tunnel("unknown.test:443").ask("GET /in HTTP/1.1\r\n\r\n", ">"), EndsWith("</in>"));
  CHECK_THAT(fetch("other.test/"), StartsWith("HTTP/1.1 403"));
  CHECK_THAT(fetch(name + "/"), StartsWith("HTTP/1.1 403") && Contains("loopback address"));
  const auto requests = server.requests();
  REQUIRE(requests.size() == 3);
  CHECK(requests[0].headers.at("proxy-authorization") == "Basic bWU6cHc=");
  CHECK(requests[1].target == "unknown.test:443");
  CHECK(requests[1].headers.at("proxy-authorization") == "Basic bWU6cHc=");
}

TEST_CASE_METHOD(Proxied, "no request that is echoed carries the upstream proxy's password") {
  start({.allow = {"unknown.test"}, .upstream = "http://me:pw@" + address});
  const std::string method = GENERATE("TRACE", "trace");
  CHECK_THAT(Client{port}.ask(method + " http://unknown.test/ HTTP/1.1\r\nMax-Forwards: 0\r\n"
                                       "Connection: close\r\n\r\n"),
             StartsWith("HTTP/1.1 405"));
  CHECK(server.connections() == 0);
}

TEST_CASE_METHOD(Proxied, "a head that is too long or malformed is answered") {
  start({.allow = {address}});
  CHECK_THAT(fetch(address + "/" + std::string(70'000, 'a')), StartsWith("HTTP/1.1 431"));
  CHECK_THAT(Client{port}.ask("GET / HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  CHECK(server.connections() == 0);
}

TEST_CASE_METHOD(Proxied, "a silent client or tunnel is closed") {
  SECTION("before its request") {
    start({.bounds = {.setup_time = 20ms}});
    CHECK(Client{port}.ask("GET http://").empty());
  }
  SECTION("after it") {
    start({.allow = {address}, .bounds = {.idle_time = 500ms}});
    CHECK(tunnel(address).ask("").empty());
  }
}

TEST_CASE_METHOD(Proxied, "a connection past the bound waits for a place") {
  start({.allow = {address}, .bounds = {.connections = 1}});
  auto first = tunnel(address);
  const Client second{port};
  second.send(get(address + "/second"));
  CHECK_THAT(first.ask("GET /unframed HTTP/1.1\r\n\r\n"), EndsWith("all"));
  CHECK_FALSE(second.has_input());
  first.close();
  CHECK_THAT(second.ask("", ">"), EndsWith("</second>"));
}

TEST_CASE_METHOD(Proxied, "closing the proxy ends its connections and frees its port") {
  start({.allow = {address}});
  const auto client = tunnel(address);
  proxy->close();
  CHECK(client.ask("").empty());
  const auto socket = must(open_tcp_socket(AF_INET));
  CHECK(eventually(
      [&] { return connect_step(socket, *parse_address("127.0.0.1"), port) == ECONNREFUSED; }));
}

}  // namespace hutch::test
