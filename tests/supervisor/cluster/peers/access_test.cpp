#include <fcntl.h>
#include <poll.h>

#include <list>
#include <set>

#include <openssl/ssl.h>

#include <hutch/supervisor/cluster/peers/tls/tls_endpoint.hpp>

#include "application.hpp"
#include "far_node.hpp"

using namespace hutch;
using namespace hutch::cluster;
using namespace hutch::test;
using namespace std::chrono_literals;
using Catch::Contains;
namespace fs = std::filesystem;

namespace {

Fd connect_to(const Peer& peer) {
  const auto address = must(resolve(peer.address)).front();
  Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  REQUIRE(::connect(socket.get(), address.get(), address.size) == 0);
  return socket;
}

bool is_closed_within(const Fd& socket, Duration limit) {
  pollfd watched{socket.get(), POLLRDHUP, 0};
  return ::poll(&watched, 1, static_cast<int>(limit.count())) == 1;
}

/// A TLS client that trusts any server, and shows the certificate in `certificates` if given.
class Stranger {
 public:
  Stranger(const Peer& peer, const fs::path& certificates) : socket_(connect_to(peer)) {
    if (!certificates.empty()) {
      REQUIRE(SSL_use_certificate_file(tls_.get(), (certificates / certificate_file).c_str(),
                                       SSL_FILETYPE_PEM) == 1);
      REQUIRE(SSL_use_PrivateKey_file(tls_.get(), (certificates / key_file).c_str(),
                                      SSL_FILETYPE_PEM) == 1);
    }
    SSL_set_fd(tls_.get(), socket_.get());
    REQUIRE(SSL_connect(tls_.get()) == 1);
  }

  bool is_greeted() {
    char byte = 0;
    return SSL_read(tls_.get(), &byte, 1) == 1;
  }

  void say(std::string_view bytes) {
    REQUIRE(SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size())) > 0);
  }

  const Fd& socket() const { return socket_; }

 private:
  Fd socket_;
  std::shared_ptr<SSL_CTX> context_{SSL_CTX_new(TLS_client_method()), SSL_CTX_free};
  std::shared_ptr<SSL> tls_{SSL_new(context_.get()), SSL_free};
};

}  // namespace

TEST_CASE_METHOD(Pair, "nodes of different message versions refuse each other clearly") {
  Node newer{"newer", certificates.path(), 9999};
  const auto error = error_of(newer.ask(peer, "ping").get());
  CHECK(error.code == Errc::node_unavailable);
  CHECK_THAT(error.message, Contains(fmt::format("have version {}, and", message_version)) &&
                                Contains("have version 9999."));
  CHECK(server.will_note("its messages have version 9999"));
  CHECK_THAT(server.notes(), !Contains("ping"));

  Application application{certificates.path()};
  CHECK_THAT(error_of(remote_supervisor(application.system, newer.listen().address, 60s)).message,
             Contains("its messages have version 9999"));
}

TEST_CASE_METHOD(Pair, "a caller with no certificate or a foreign one is refused") {
  const Certificates foreign;
  REQUIRE(client.reaches(peer));
  SECTION("none") {
    CHECK_FALSE(Stranger{peer, {}}.is_greeted());
    CHECK(server.will_note("did not return a certificate"));
  }
  SECTION("a foreign one") {
    CHECK_FALSE(Stranger{peer, foreign.path()}.is_greeted());
    CHECK(server.will_note("not this cluster's"));
  }
  CHECK(Stranger{peer, certificates.path()}.is_greeted());
  CHECK(client.reaches(peer));
}

TEST_CASE_METHOD(Pair, "a node with a foreign certificate is not asked") {
  const Certificates foreign;
  Node impostor{"server", foreign.path()};
  const auto address = impostor.listen();
  const auto error = error_of(client.ask(address, "secret").get());
  CHECK(error.code == Errc::node_unavailable);
  CHECK_THAT(error.message, Contains("not this cluster's"));
  CHECK_THAT(impostor.notes(), !Contains("secret"));

  Application application{certificates.path()};
  CHECK_THAT(error_of(remote_supervisor(application.system, address.address, 60s)).message,
             Contains("certificates"));
}

TEST_CASE_METHOD(Pair, "garbage closes only its own connection") {
  auto hanging = client.ask(peer, "hang");
  REQUIRE(server.will_note("hang"));
  for (const auto& garbage : {std::string{"GET / HTTP/1.1\r\nHost: node\r\nAccept: */*\r\n\r\n"},
                              std::string(64, '\0'), noise(4096)}) {
    const auto socket = connect_to(peer);
    REQUIRE(::write(socket.get(), garbage.data(), garbage.size()) > 0);
    CHECK(is_closed_within(socket, 60s));

    Stranger trusted{peer, certificates.path()};
    trusted.say(garbage);
    CHECK(is_closed_within(trusted.socket(), 60s));
  }
  CHECK(client.reaches(peer));
  CHECK(hanging.wait_for(0s) == std::future_status::timeout);
}

TEST_CASE_METHOD(Pair, "silent connections cost no CPU, are bounded, and are closed") {
  const FarNode far{certificates.path()};
  auto hanging = client.ask(far.peer(), "hang");
  REQUIRE(client.reaches(far.peer()));
  std::list<Fd> silent;
  while (silent.size() <= TlsEndpoint::max_strangers) {
    silent.push_back(connect_to(far.peer()));
  }
  CHECK(is_closed_within(silent.front(), TlsEndpoint::handshake_limit / 2));
  CHECK(server.reaches(far.peer()));
  REQUIRE(::write(silent.back().get(), "\x16\x03", 2) == 2);
  const Stranger trusted{far.peer(), certificates.path()};

  const auto before = far.cpu_time();
  CHECK_FALSE(is_closed_within(silent.back(), 0s));
  for (const auto& socket : silent) {
    CHECK(is_closed_within(socket, 60s));
  }
  CHECK(is_closed_within(trusted.socket(), 60s));
  CHECK(far.cpu_time() - before < 300ms);
  // Heartbeats have meanwhile kept an idle connection open.
  CHECK(hanging.wait_for(500ms) == std::future_status::timeout);
}

TEST_CASE("a program that a node starts inherits none of its descriptors") {
  const auto inheritable = [] {
    std::set<int> found;
    for (const auto& entry : fs::directory_iterator{"/proc/self/fd"}) {
      if (const int fd = std::stoi(entry.path().filename()); ::fcntl(fd, F_GETFD) == 0) {
        found.insert(fd);
      }
    }
    return found;
  };
  const auto before = inheritable();
  Pair pair;
  const auto stranger = connect_to(pair.peer);
  REQUIRE(pair.client.reaches(pair.peer));
  CHECK(inheritable() == before);
}

TEST_CASE_METHOD(Pair, "an application cannot shut a node down, and hears when it has gone") {
  Application application{certificates.path()};
  const auto supervisor = must(remote_supervisor(application.system, peer.address, 60s));
  CHECK(error_of(application.ask(supervisor, pack(request::Shutdown{}))).code ==
        Errc::permission_denied);
  CHECK(error_of(application.ask(supervisor, caf::make_message(1, 2))).code ==
        Errc::invalid_argument);
  server.peers().stop();
  CHECK(error_of(application.ask(supervisor, pack(request::List{}))).code ==
        Errc::node_unavailable);
  REQUIRE(eventually([&] { return supervisor->getf(caf::abstract_actor::is_terminated_flag); }));
  CHECK(error_of(remote_supervisor(application.system, peer.address, 60s)).code ==
        Errc::node_unavailable);
  CHECK(error_of(remote_supervisor(client.system(), peer.address)).code == Errc::invalid_config);
}
