#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <hutch/platform/text/number.hpp>

namespace hutch {

struct HostAndPort {
  std::string host{};
  std::uint16_t port = 0;
};

/// Cuts "HOST:PORT" at its last colon. The host is not checked, and keeps any brackets.
inline std::optional<HostAndPort> split_host_and_port(std::string_view text) {
  const auto colon = text.rfind(':');
  const auto port = parse_number<std::uint16_t>(text.substr(colon + 1));
  if (colon == std::string_view::npos || !port) {
    return std::nullopt;
  }
  return HostAndPort{.host = std::string{text.substr(0, colon)}, .port = *port};
}

}  // namespace hutch
