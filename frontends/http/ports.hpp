#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <hutch/frontends/http/context.hpp>
#include <hutch/frontends/http/router.hpp>

namespace hutch::http {

/// The name of the cookie, and of the query parameter that sets it, which carry a port token.
inline constexpr std::string_view port_cookie = "hutch_port_token";

struct PortAddress {
  std::uint16_t port = 0;
  std::string uid{};
};

/// The port that a request's host names, as `PORT-UID.any.domain`.
std::optional<PortAddress> port_address(const Request& request);

/// A URL at which a browser can open a port. It holds the port token unless the port is public.
std::string port_url(const Context& context, const SandboxInfo& sandbox, std::uint16_t port);

/// Serves every request that has a `port_address`, so it must come before the sites of APIs. It
/// takes a token as `X-Access-Token`, `E2B-Traffic-Access-Token`, or the cookie that `port_url`
/// leads to. `wakes` says whether a request may start or resume a sandbox; if empty, each may.
/// A missing or resting sandbox, and a closed port, get 502.
Site port_site(const Context& context, std::function<bool(const SandboxInfo&)> wakes = {});

/// Passes a request, without the server's credentials, over a connection from `Sandbox::connect`,
/// and the answer back, with `added` headers. After a WebSocket upgrade it passes bytes both ways.
Reply relay(Exchange& exchange, const Access& access, Stream connection, Headers added);

}  // namespace hutch::http
