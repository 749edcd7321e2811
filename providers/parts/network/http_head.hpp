#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include <hutch/providers/parts/network/framing.hpp>
#include <hutch/providers/parts/network/host_rules.hpp>

// What the proxy reads and writes of HTTP/1.1. A head is always written anew, never passed on.
//
// The parser is written by hand, not with Beast. Every program with local sandboxes compiles it,
// and Beast's templates would slow their first build. Beast would also replace only the splitting
// of lines: the checks of the target and of the body's length, and the removal of hop-by-hop
// headers, would stay, and `Framing` lets a body pass unchanged where Beast's parser decodes it.
namespace hutch::net {

inline constexpr std::size_t max_head_bytes = std::size_t{64} << 10;

/// The size of the head that `bytes` start with, blank line included, if it is all there.
std::optional<std::size_t> head_size(std::string_view bytes);

struct RequestHead {
  std::string method{};
  Endpoint endpoint{};
  /// The path and the query.
  std::string path{};
  std::string version{};
  /// The header lines that are for the server.
  std::string headers{};
  Framing body = Framing::of_length(0);
  bool keep_alive = false;

  bool is_tunnel() const { return method == "CONNECT"; }
  /// Whether the method is TRACE, in upper or lower case, since some proxies correct the case.
  bool is_trace() const;
};

/// Reads CONNECT or a request for an `http://` URL. No error repeats any of the input.
Result<RequestHead> parse_request_head(std::string_view head);

/// A proxy that connections go on through.
struct Upstream {
  Endpoint endpoint{};
  /// A Proxy-Authorization line, or nothing.
  std::string authorization{};
};

Result<Upstream> parse_upstream(std::string_view url);

/// The head to send on: to the server, or to `upstream` if there is one.
std::string forwarded(const RequestHead& request, const std::optional<Upstream>& upstream);

struct ResponseHead {
  int status = 0;
  std::string reason{};
  /// The header lines that are for the client.
  std::string headers{};
  Framing body = Framing::of_length(0);

  bool is_interim() const { return status < 200; }
};

Result<ResponseHead> parse_response_head(std::string_view head, const RequestHead& request);

std::string forwarded(const ResponseHead& response, bool keep_alive);

/// A whole response of the proxy's own. `message` is also its reason phrase, as that is all that
/// most clients show of a failed CONNECT.
std::string own_response(int status, std::string_view message);

}  // namespace hutch::net
