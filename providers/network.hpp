#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include <hutch/messages/session.hpp>
#include <hutch/platform/channel.hpp>

namespace hutch {

/// The `networking` capability of one run of a sandbox. Calls come from several pool threads at
/// once and may block until `stop` is requested.
class Ports {
 public:
  virtual ~Ports() = default;

  /// Connects to a server on the sandbox's loopback; `not_found` if nothing listens there.
  virtual Result<std::shared_ptr<Channel>> connect(std::uint16_t port,
                                                   const std::stop_token& stop) = 0;

  /// A URL that reaches the port from this machine until the sandbox stops.
  virtual Result<std::string> url(std::uint16_t port, const std::stop_token& stop) = 0;
};

/// The outbound network of one run of a sandbox.
class Egress {
 public:
  virtual ~Egress() = default;

  /// From now on a host must match `allow`, if that is present, as well as the provider's own
  /// rules. It is called on a pool thread.
  virtual Result<void> narrow(const std::optional<HostRules>& allow) = 0;
};

}  // namespace hutch
