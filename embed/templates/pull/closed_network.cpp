#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>

#include <hutch/embed/templates/pull/closed_network.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/loopback_device.hpp>
#include <hutch/platform/posix/run_in_child.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/network/loopback.hpp>
#include <hutch/providers/parts/network/proxy.hpp>
#include <hutch/providers/parts/network/relay.hpp>
#include <hutch/providers/services.hpp>

namespace hutch::pull {

Result<std::unique_ptr<ClosedNetwork>> ClosedNetwork::open(const Source& source) {
  const std::vector<std::uint16_t> ports = loopback_ports(source);
  auto network = std::make_unique<ClosedNetwork>();
  HUTCH_LET(sockets, network->make_namespace(ports.size() + 1));
  HUTCH_LET(services, Services::open({}));
  network->services_ = services;

  const Dialer nowhere = [](std::uint16_t, const std::stop_token&) -> Result<Fd> {
    return fail(Errc::not_found, "Nothing listens there");
  };
  HUTCH_LET(listener, listen_on_loopback(std::move(sockets.back()), proxy_port));
  HUTCH_LET(proxy, start_proxy(*services, std::move(listener),
                               {.allow = source.allow.value_or(HostRules{}),
                                .upstream = environment_variable("HUTCH_UPSTREAM_PROXY"),
                                .dial = nowhere}));
  network->proxy_ = proxy;

  const Dialer to_host =
      loopback_dialer([](int family, const std::stop_token&) { return open_tcp_socket(family); });
  network->tunnels_ = std::make_shared<net::Acceptor>(*services, max_port_connections);
  for (std::size_t index = 0; index < ports.size(); ++index) {
    HUTCH_LET(port, listen_on_loopback(std::move(sockets[index]), ports[index]));
    HUTCH_TRY(network->tunnels_->listen(
        std::move(port), net::tunnels_to(to_host, ports[index], ProxyBounds{}.idle_time)));
  }
  return network;
}

ClosedNetwork::~ClosedNetwork() {
  if (tunnels_) {
    tunnels_->close();
  }
}

int ClosedNetwork::enter() const {
  const bool entered = (!user_namespace_ || ::setns(user_namespace_.get(), CLONE_NEWUSER) == 0) &&
                       ::setns(network_namespace_.get(), CLONE_NEWNET) == 0;
  return entered ? 0 : errno;
}

Result<std::vector<Fd>> ClosedNetwork::make_namespace(std::size_t count) {
  std::vector<Fd> sockets(count);
  const auto pin = [](Fd& pinned, const char* file) {
    pinned.reset(::open(file, O_RDONLY | O_CLOEXEC));
    return static_cast<bool>(pinned);
  };
  const int made = run_in_child([&] {
    const bool unshared =
        ::unshare(CLONE_NEWNET) == 0 || (::unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
                                         pin(user_namespace_, "/proc/self/ns/user"));
    if (!unshared || !pin(network_namespace_, "/proc/self/ns/net") || !raise_loopback_device()) {
      return -1;
    }
    for (Fd& socket : sockets) {
      socket.reset(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
      if (!socket) {
        return -1;
      }
    }
    return 0;
  });
  if (made != 0) {
    return fail(
        Errc::isolation_unavailable, "{}. See `hutch doctor`",
        system_failure(errno, "Cannot make the network namespace that limits a pull's hosts")
            .value()
            .message);
  }
  return sockets;
}

}  // namespace hutch::pull
