#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/network.hpp>

namespace hutch {

class Services;

/// The most ports of one sandbox that can have a URL.
inline constexpr std::size_t max_port_urls = 64;

/// The most connections to one sandbox's ports, through URLs and through `connect` each.
inline constexpr std::size_t max_port_connections = 256;

/// Connects a stream socket to a port of the sandbox's 127.0.0.1, or else its ::1, and gives
/// `not_found` if nothing listens. It is called on pool threads, several at once, also shortly
/// after `close`, and may block until `stop` is requested.
using Dialer = std::function<Result<Fd>(std::uint16_t port, const std::stop_token& stop)>;

/// `Ports` that end with their sandbox's run.
class ClosablePorts : public Ports {
 public:
  /// Stops listening, and ends every connection and call without waiting. So does destruction.
  virtual void close() = 0;
};

/// The ports that `dial` reaches. It opens nothing until it is used.
std::shared_ptr<ClosablePorts> dialed_ports(Services& services, Dialer dial);

}  // namespace hutch
