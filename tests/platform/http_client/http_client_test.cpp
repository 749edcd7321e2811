#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <future>
#include <thread>

#include <fmt/core.h>

#include <hutch/platform/http_client/http_client.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/network/loopback.hpp>
#include <hutch/providers/services.hpp>
#include <support/checks.hpp>

#include "mock/mock_server.hpp"

namespace hutch::test {
namespace {

using namespace std::chrono_literals;
using http_client::Client;
using http_client::Reply;

template <class T, class Begin>
std::future<Result<T>> begin_call(Begin begin) {
  auto promise = std::make_shared<std::promise<Result<T>>>();
  begin([promise](Result<T> result) { promise->set_value(std::move(result)); });
  return promise->get_future();
}

Result<Bytes> read_from(Channel& channel) {
  return begin_call<Bytes>([&](auto done) { channel.read(done); }).get();
}

void echo(const MockRequest& request, const MockPeer& peer) {
  peer.reply(200, request.body, "X-Method: " + request.method + "\r\n");
}

void never_answer(const MockRequest& /*request*/, const MockPeer& peer) {
  peer.wait_for_hang_up();
}

struct Fixture {
  std::shared_ptr<Services> services = must(Services::open({}));
  Client& client = services->shared<Client>();
};

TEST_CASE_METHOD(Fixture, "requests carry their method, headers and body over one connection") {
  const MockServer server{echo};
  for (const std::string method : {"POST", "PUT", "DELETE"}) {
    const std::string body{"a\0b", 3};
    const auto reply = must(client.fetch(
        {.method = method, .url = server.url() + "/x", .headers = {{"X-A", "1"}}, .body = body},
        {}));
    CHECK(reply.status == 200);
    CHECK(reply.header("x-method") == method);
    CHECK(reply.body == body);
  }
  CHECK(server.requests().back().headers.at("x-a") == "1");
  CHECK(server.connections() == 1);
}

TEST_CASE_METHOD(Fixture, "a Unix socket stands in for the host") {
  const std::string path = services->state().path() / "http";
  const MockServer server{echo, path};
  const auto reply = client.fetch({.url = server.url(), .unix_socket = path, .body = "hi"}, {});
  CHECK(must(reply).body == "hi");
}

TEST_CASE_METHOD(Fixture, "a streamed request body arrives whole") {
  const MockServer server{echo};
  const auto call = client.open({.method = "POST", .url = server.url(), .stream_body = true});
  std::string sent;
  for (const char letter : {'a', 'b', 'c'}) {
    const Bytes block{std::string(700'000, letter)};
    sent += block.view();
    must(begin_call<void>([&](auto done) { call->write(block, done); }).get());
  }
  must(begin_call<void>([&](auto done) { call->finish(done); }).get());
  CHECK((must(await_reply(*call, sent.size(), {})).body == sent));
}

TEST_CASE_METHOD(Fixture, "a reply that nobody reads holds up its server and no other call") {
  constexpr std::size_t blocks = 1024;
  const std::string block(65536, 'x');
  std::atomic<std::size_t> sent = 0;
  const MockServer flood{[&](const MockRequest&, const MockPeer& peer) {
    peer.send(fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", blocks * block.size()));
    while (sent < blocks && peer.send(block)) {
      ++sent;
    }
  }};
  const MockServer other{echo};
  const auto call = client.open({.url = flood.url()});
  CHECK(must(await_head(*call, {})).status == 200);
  for (int round = 0; round < 200; ++round) {
    must(client.fetch({.url = other.url()}, {}));
  }
  CHECK(sent < blocks);

  std::size_t received = 0;
  std::size_t largest = 0;
  for (auto data = must(read_from(*call)); !data.empty(); data = must(read_from(*call))) {
    received += data.size();
    largest = std::max(largest, data.size());
  }
  CHECK(received == blocks * block.size());
  CHECK(largest <= std::size_t{1} << 20);
}

TEST_CASE_METHOD(Fixture, "a reply that breaks off is an error after the bytes that came") {
  const MockServer server{[](const MockRequest&, const MockPeer& peer) {
    peer.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n");
    peer.hang_up();
  }};
  const auto call = client.open({.url = server.url()});
  CHECK(must(read_from(*call)).view() == "hi");
  CHECK(error_of(read_from(*call)).code == Errc::node_unavailable);
}

TEST_CASE_METHOD(Fixture, "a POST whose kept connection closes unanswered is not sent again") {
  const MockServer server{[](const MockRequest& request, const MockPeer& peer) {
    if (request.method == "POST") {
      peer.hang_up();
    } else {
      peer.reply(200);
    }
  }};
  must(client.fetch({.method = "GET", .url = server.url()}, {}));
  const auto reply = client.fetch({.method = "POST", .url = server.url(), .body = "once"}, {});
  CHECK(error_of(reply).code == Errc::node_unavailable);
  CHECK(server.requests().size() == 2);
}

TEST_CASE_METHOD(Fixture, "a reply past its bound is refused") {
  const MockServer server{echo};
  CHECK(must(client.fetch({.url = server.url(), .body = "12345"}, {}, 5)).body == "12345");
  CHECK(error_of(client.fetch({.url = server.url(), .body = "12345"}, {}, 4)).code ==
        Errc::resource_exhausted);
}

TEST_CASE_METHOD(Fixture, "a call ends at its timeout, at a stop and with the runtime") {
  const MockServer server{never_answer};
  SECTION("timeout") {
    CHECK(error_of(client.fetch({.url = server.url(), .timeout = 20ms}, {})).code == Errc::timeout);
  }
  SECTION("stop") {
    std::stop_source source;
    auto reply =
        std::async([&] { return client.fetch({.url = server.url()}, source.get_token()); });
    REQUIRE(eventually([&] { return !server.requests().empty(); }));
    source.request_stop();
    CHECK(error_of(reply.get()).code == Errc::cancelled);
  }
  SECTION("the runtime's end") {
    const auto call = client.open({.url = server.url()});
    auto head = begin_call<Reply>([&](auto done) { call->head(done); });
    services.reset();
    CHECK(error_of(head.get()).code == Errc::cancelled);
    CHECK(error_of(read_from(*call)).code == Errc::cancelled);
  }
}

// ThreadSanitizer sees it if a number that libcurl has closed is used again.
TEST_CASE_METHOD(Fixture, "a call that ends while connecting keeps to its own descriptors") {
  const auto count_descriptors = [] {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
  };
  // Once its queue is full, the kernel answers nobody.
  const Fd listener = must(listen_on_loopback(must(open_tcp_socket(AF_INET)), 0));
  REQUIRE(::listen(listener.get(), 0) == 0);
  const auto url = fmt::format("http://127.0.0.1:{}", port_of(listener));
  const auto call = [&] { return error_of(client.fetch({.url = url, .timeout = 2ms}, {})).code; };
  CHECK(call() == Errc::timeout);
  const auto before = count_descriptors();
  {
    const std::jthread neighbour{[](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const std::array<Fd, 2> files{Fd{::open("/dev/null", O_RDONLY | O_CLOEXEC)},
                                      Fd{::open("/dev/null", O_RDONLY | O_CLOEXEC)}};
      }
    }};
    for (int round = 0; round < 100; ++round) {
      CHECK(call() == Errc::timeout);
    }
  }
  CHECK(eventually([&] { return count_descriptors() <= before; }));
}

TEST_CASE_METHOD(Fixture, "text cannot break out of a header or a URL") {
  const MockServer server{echo};
  CHECK(error_of(client.fetch({.url = server.url(), .headers = {{"A", "b\r\nC: d"}}}, {})).code ==
        Errc::invalid_argument);
  const auto file = services->state().path() / "absent";
  CHECK(error_of(client.fetch({.url = "file://" + file.string()}, {})).code ==
        Errc::invalid_argument);
  CHECK(server.requests().empty());
  CHECK(percent_encode("a b/&é~") == "a%20b%2F%26%C3%A9~");
}

}  // namespace
}  // namespace hutch::test
