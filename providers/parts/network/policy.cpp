#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/network/policy.hpp>

namespace hutch::net {
namespace {

Failure refusal(std::string_view why, const Endpoint& wanted, bool granted) {
  if (granted) {
    return fail(Errc::permission_denied, "{}. Add {} to the session's own list of hosts", why,
                to_string(wanted));
  }
  return fail(Errc::permission_denied, "{}. Add the rule --allow {}", why, to_string(wanted));
}

}  // namespace

Result<void> Policy::check(const Endpoint& endpoint) const {
  const bool is_granted = allows(granted, endpoint);
  if (is_granted && (!narrowed || allows(*narrowed, endpoint))) {
    return {};
  }
  return refusal(fmt::format("This sandbox may not reach {}", to_string(endpoint)), endpoint,
                 is_granted);
}

Result<std::vector<IpAddress>> Policy::usable(const Endpoint& endpoint,
                                              const std::vector<IpAddress>& addresses) const {
  auto kept = addresses;
  std::erase_if(kept, [&](const IpAddress& address) {
    return !allows_resolved(granted, address, endpoint.port) ||
           (narrowed && !allows_resolved(*narrowed, address, endpoint.port));
  });
  if (!kept.empty() || addresses.empty()) {
    return kept;
  }
  // A server on a private network is the likelier to listen on IPv4.
  const auto v4 = std::find_if(addresses.begin(), addresses.end(),
                               [](const IpAddress& address) { return address.is_v4(); });
  const auto& first = v4 == addresses.end() ? addresses.front() : *v4;
  return refusal(fmt::format("{} is at the {} address {}", endpoint.host,
                             to_string(classify(first)), to_string(first)),
                 endpoint_at(first, endpoint.port), allows_resolved(granted, first, endpoint.port));
}

bool Policy::is_own(const Endpoint& endpoint) const {
  const auto lists = [&](const HostRule& rule) {
    return rule.scope == HostRule::Scope::host && allows({rule}, endpoint);
  };
  return (endpoint.host == "localhost" || endpoint.host == "127.0.0.1" || endpoint.host == "::1") &&
         std::none_of(granted.begin(), granted.end(), lists);
}

}  // namespace hutch::net
