#include <netinet/in.h>
#include <sys/fsuid.h>
#include <sys/socket.h>

#include <array>
#include <string>

#include <contract/subject.hpp>
#include <hutch/platform/posix/fd.hpp>

namespace hutch::test {
namespace {

// Sends back each connection's bytes once it has them all.
constexpr auto echo_server = R"(
import socket, sys
family = socket.AF_INET6 if ':' in sys.argv[1] else socket.AF_INET
server = socket.create_server((sys.argv[1], 8123), family=family)
open('listening', 'w').close()
while True:
    with server.accept()[0] as client:
        client.sendall(client.makefile('rb').read())
)";

struct PortsContract : Contract {
  void serve(const std::string& address = "127.0.0.1") const {
    must(box.spawn({.argv = {"python3", "-c", echo_server, address}}));
    REQUIRE(eventually([&] { return box.files().stat("listening").has_value(); }));
  }

  std::string echo(const std::string& text) const {
    const auto stream = must(box.connect(8123));
    must(stream.write(text));
    must(stream.finish());
    std::string reply;
    for (auto bytes = must(stream.read()); !bytes.empty(); bytes = must(stream.read())) {
      reply += bytes.view();
    }
    return reply;
  }
};

// A connection to a loopback URL, or none.
Fd connect_to(const std::string& url) {
  constexpr std::string_view prefix = "http://127.0.0.1:";
  REQUIRE(url.starts_with(prefix));
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(std::stoi(url.substr(prefix.size()))),
                            .sin_addr = {htonl(INADDR_LOOPBACK)},
                            .sin_zero = {}};
  Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    socket.reset();
  }
  return socket;
}

}  // namespace

TEST_CASE_METHOD(PortsContract, "a connection reaches a server in the sandbox", "[networking]") {
  serve(GENERATE("127.0.0.1", "0.0.0.0", "::1"));
  const std::string large(3'000'000, 'x');
  CHECK(echo("hello") == "hello");
  CHECK((echo(large) == large));
}

TEST_CASE_METHOD(PortsContract, "a port without a server is not found", "[networking]") {
  const auto error = error_of(box.connect(8123));
  CHECK(error.code == Errc::not_found);
  CHECK_THAT(error.message, Catch::Contains("8123"));
  CHECK(error_of(box.connect(0)).code == Errc::invalid_argument);
}

TEST_CASE_METHOD(PortsContract, "each sandbox has ports of its own", "[networking][confined]") {
  serve();
  CHECK(error_of(must(runtime.sandbox("neighbour")).connect(8123)).code == Errc::not_found);
}

TEST_CASE_METHOD(PortsContract, "a port's URL works until the sandbox stops", "[networking]") {
  const auto url = must(box.port_url(8123));
  serve();
  CHECK(must(box.port_url(8123)) == url);
  const auto client = connect_to(url);
  REQUIRE(::send(client.get(), "hello", 5, MSG_NOSIGNAL) == 5);
  ::shutdown(client.get(), SHUT_WR);
  std::array<char, 16> reply{};
  CHECK(::recv(client.get(), reply.data(), reply.size(), MSG_WAITALL) == 5);
  CHECK(std::string{reply.data()} == "hello");

  must(box.stop());
  CHECK_FALSE(connect_to(url));
}

TEST_CASE_METHOD(PortsContract, "a port's URL serves only the runtime's own user", "[networking]") {
  // The run of this suite as an ordinary user has no second user to try.
  if (::geteuid() != 0) {
    return;
  }
  serve();
  const auto url = must(box.port_url(8123));
  const auto reply_to = [&](uid_t user) {
    // A socket belongs to the file-system user of the thread that makes it.
    ::setfsuid(user);
    const auto client = connect_to(url);
    ::setfsuid(0);
    ::send(client.get(), "hello", 5, MSG_NOSIGNAL);
    ::shutdown(client.get(), SHUT_WR);
    std::array<char, 16> reply{};
    ::recv(client.get(), reply.data(), reply.size(), MSG_WAITALL);
    return std::string{reply.data()};
  };
  CHECK(reply_to(65532).empty());
  CHECK(reply_to(0) == "hello");
}

TEST_CASE_METHOD(PortsContract, "a stop ends the connections to a sandbox", "[networking]") {
  serve();
  const auto stream = must(box.connect(8123));
  auto reading = stream.read_async();
  must(box.stop());
  CHECK(reading.get().value_or(Bytes{}).empty());
  CHECK_FALSE(stream.write("late"));
}

}  // namespace hutch::test
