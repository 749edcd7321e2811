#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include <hutch/providers/parts/network/acceptor.hpp>
#include <hutch/providers/parts/network/http_head.hpp>
#include <hutch/providers/parts/network/policy.hpp>
#include <hutch/providers/parts/network/proxy.hpp>

namespace hutch::net {

/// What the connections of one proxy share. Other threads may replace the policy.
class ProxySettings {
 public:
  ProxyOptions options{};
  std::optional<Upstream> upstream{};
  std::uint16_t own_port = 0;
  /// Only the first hundred go to the log, so that no command can flood it.
  mutable std::uint64_t refusals = 0;

  std::shared_ptr<const Policy> policy() const {
    const std::scoped_lock lock{mutex_};
    return policy_;
  }

  void set_policy(Policy policy) {
    const std::scoped_lock lock{mutex_};
    policy_ = std::make_shared<const Policy>(std::move(policy));
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Policy> policy_;
};

/// Serves one client of the proxy. Each of its requests is checked, and gets a connection of its
/// own, so nothing that is sent for one server can reach another.
std::shared_ptr<Relay> proxy_relay(Acceptor& acceptor,
                                   std::shared_ptr<const ProxySettings> settings);

}  // namespace hutch::net
