#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>

#include <hutch/providers/parts/network/address.hpp>
#include <hutch/providers/parts/network/ports.hpp>

namespace hutch {

/// Gives a new TCP socket, AF_INET or AF_INET6, of a sandbox's network. It may block until `stop`.
using SocketOpener = std::function<Result<Fd>(int family, const std::stop_token& stop)>;

/// A new non-blocking TCP socket of this process's network.
Result<Fd> open_tcp_socket(int family);

/// Dials with sockets from `open`. A server that accepts nothing for 10 s is a `timeout`.
Dialer loopback_dialer(SocketOpener open);

/// Makes an AF_INET socket listen on 127.0.0.1, on any free port if `port` is 0.
Result<Fd> listen_on_loopback(Fd socket, std::uint16_t port);

/// The port that a socket is bound to, or 0.
std::uint16_t port_of(const Fd& socket);

/// Starts or continues to connect, without blocking. Gives 0 once connected, else EINPROGRESS or
/// the errno of the failure.
int connect_step(const Fd& socket, const IpAddress& address, std::uint16_t port);

}  // namespace hutch
