#pragma once

#include <memory>

#include <hutch/embed/templates/pull/rules.hpp>
#include <hutch/platform/posix/fd.hpp>

namespace hutch {
class Proxy;
class Services;
namespace net {
class Acceptor;
}
}  // namespace hutch

namespace hutch::pull {

/// A network namespace from which only a source's allowed hosts can be reached, through the proxy
/// that sandboxes use. A proxy alone would not do, because Go goes around it for loopback.
class ClosedNetwork {
 public:
  static Result<std::unique_ptr<ClosedNetwork>> open(const Source& source);

  ClosedNetwork() = default;
  ClosedNetwork(const ClosedNetwork&) = delete;
  ClosedNetwork& operator=(const ClosedNetwork&) = delete;
  ~ClosedNetwork();

  /// Moves the calling process inside, for `SpawnOptions::prepare`.
  int enter() const;

 private:
  /// Returns `count` TCP sockets of the new namespace.
  Result<std::vector<Fd>> make_namespace(std::size_t count);

  /// Only a program that may not make a network namespace by itself has the first.
  Fd user_namespace_;
  Fd network_namespace_;
  std::shared_ptr<Services> services_;
  std::shared_ptr<Proxy> proxy_;
  std::shared_ptr<net::Acceptor> tunnels_;
};

}  // namespace hutch::pull
