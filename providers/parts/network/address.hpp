#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hutch {

/// An IPv6 address, or an IPv4 address in its mapped form, so each has one value.
struct IpAddress {
  std::array<std::uint8_t, 16> bytes{};

  bool is_v4() const;
  bool operator==(const IpAddress&) const = default;
};

/// Reads IPv6 without brackets, or IPv4 in any spelling that a resolver takes: `127.1`,
/// `0x7f000001`, `0177.0.0.1`.
std::optional<IpAddress> parse_address(std::string_view text);

/// The usual spelling, without brackets.
std::string to_string(const IpAddress& address);

enum class AddressKind : std::uint8_t {
  global,      ///< A public host.
  loopback,    ///< This machine.
  site,        ///< A private network, or one that a carrier shares.
  link_local,  ///< Where clouds keep their metadata services.
  reserved,    ///< Multicast, broadcast, documentation and all else that is no public host.
};

/// An IPv6 address that carries an IPv4 one (mapped, NAT64, 6to4) is of that one's kind.
AddressKind classify(const IpAddress& address);

/// "public", "loopback", "private", "link-local" or "reserved".
std::string_view to_string(AddressKind kind);

}  // namespace hutch
