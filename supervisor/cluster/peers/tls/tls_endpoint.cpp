#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <system_error>

#include <hutch/messages/fail.hpp>
#include <hutch/supervisor/cluster/peers/tls/tls_endpoint.hpp>

namespace hutch::cluster {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr Duration accept_pause{100};
constexpr int keep_alive_seconds = 10;

void set_option(const Fd& socket, int level, int name, int value) {
  ::setsockopt(socket.get(), level, name, &value, sizeof(value));
}

void tune(const Fd& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // Applications send no heartbeats, so only this finds that one's machine has gone.
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, keep_alive_seconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, keep_alive_seconds);
}

}  // namespace

Result<std::uint16_t> TlsEndpoint::listen(const std::string& address, OnConnection visit) {
  HUTCH_LET(addresses, resolve(address));
  auto& local = addresses.front();
  Fd socket{::socket(local.storage.ss_family, SOCK_STREAM | socket_flags, 0)};
  if (socket) {
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  }
  if (!socket || ::bind(socket.get(), local.get(), local.size) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::getsockname(socket.get(), local.get(), &local.size) != 0) {
    return system_failure(errno, "Cannot listen for nodes at " + address);
  }
  listener_ = std::move(socket);
  visit_ = std::move(visit);
  // No events are asked for until the reactor's thread can see the watch.
  HUTCH_LET(watch, reactor_.watch(listener_.get(), 0, [this](std::uint32_t) { accept(); }));
  accepting_ = std::move(watch);
  reactor_.post([this] { accepting_.modify(EPOLLIN); });
  return local.in_numbers().port;
}

void TlsEndpoint::accept() {
  SocketAddress from;
  Fd socket{::accept4(listener_.get(), from.get(), &from.size, socket_flags)};
  if (!socket) {
    // Without descriptors or memory the connection stays queued, and the reactor would spin.
    accepting_.modify(0);
    pause_ = reactor_.after(accept_pause, [this] { accepting_.modify(EPOLLIN); });
    return;
  }
  if (strangers_.size() == max_strangers) {
    finish(strangers_, strangers_.begin()->first,
           fail(Errc::resource_exhausted, "{} newer connections wait for TLS", max_strangers));
  }
  begin(strangers_, std::move(socket), TlsStream::Side::callee,
        [this, host = from.in_numbers().host](auto stream) { visit_(host, std::move(stream)); });
}

void TlsEndpoint::dial(std::string address, Arrival arrival) {
  resolvers_.post([this, address = std::move(address), arrival = std::move(arrival)] {
    reactor_.post([this, found = resolve(address), arrival] {
      if (found) {
        connect(*found, arrival);
      } else {
        arrival(Failure{found.error()});
      }
    });
  });
}

void TlsEndpoint::close() {
  accepting_.reset();
  listener_.reset();
  strangers_.clear();
  calls_.clear();
}

void TlsEndpoint::connect(std::vector<SocketAddress> addresses, const Arrival& arrival) {
  const SocketAddress remote = addresses.front();
  addresses.erase(addresses.begin());
  const Arrival or_next = [this, addresses, arrival](Result<std::shared_ptr<TlsStream>> stream) {
    if (stream || addresses.empty()) {
      arrival(std::move(stream));
    } else {
      connect(addresses, arrival);
    }
  };
  Fd socket{::socket(remote.storage.ss_family, SOCK_STREAM | socket_flags, 0)};
  if (!socket ||
      (::connect(socket.get(), remote.get(), remote.size) != 0 && errno != EINPROGRESS)) {
    or_next(fail(Errc::node_unavailable, "{}", std::generic_category().message(errno)));
    return;
  }
  // The handshake's first write waits for the connection, or reports why there is none.
  begin(calls_, std::move(socket), TlsStream::Side::caller, or_next);
}

void TlsEndpoint::begin(Handshakes& table, Fd socket, TlsStream::Side side, Arrival arrival) {
  tune(socket);
  auto stream = TlsStream::over(std::move(socket), credentials_, side);
  if (!stream) {
    arrival(std::move(stream));
    return;
  }
  const auto id = ++last_id_;
  auto& handshake = table[id] = {.stream = std::move(*stream), .arrival = std::move(arrival)};
  auto watch = reactor_.watch(handshake.stream->socket(), EPOLLOUT,
                              [&table, id](std::uint32_t) { advance(table, id); });
  if (!watch) {
    finish(table, id, Failure{watch.error()});
    return;
  }
  handshake.watch = std::move(*watch);
  handshake.limit = reactor_.after(handshake_limit, [&table, id] {
    finish(table, id, fail(Errc::timeout, "it did not finish the TLS handshake in time"));
  });
}

void TlsEndpoint::advance(Handshakes& table, std::uint64_t id) {
  const auto found = table.find(id);
  if (found == table.end()) {
    return;
  }
  const auto awaited = found->second.stream->shake_hands();
  if (awaited && *awaited != 0) {
    found->second.watch.modify(*awaited);
  } else {
    finish(table, id, awaited.map([](std::uint32_t /*none*/) {}));
  }
}

void TlsEndpoint::finish(Handshakes& table, std::uint64_t id, Result<void> outcome) {
  if (auto entry = table.extract(id)) {
    Handshake& handshake = entry.mapped();
    handshake.watch.reset();
    handshake.arrival(std::move(outcome).map([&] { return std::move(handshake.stream); }));
  }
}

}  // namespace hutch::cluster
