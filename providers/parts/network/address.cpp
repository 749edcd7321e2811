#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <span>

#include <hutch/providers/parts/network/address.hpp>

namespace hutch {
namespace {

using Octets = std::span<const std::uint8_t>;

struct Block {
  std::array<std::uint8_t, 16> prefix{};
  int bits = 0;
  AddressKind kind = AddressKind::reserved;

  bool holds(Octets address) const {
    const int whole = bits / 8;
    const int rest = bits % 8;
    return std::equal(prefix.begin(), prefix.begin() + whole, address.begin()) &&
           (rest == 0 || (prefix[whole] ^ address[whole]) >> (8 - rest) == 0);
  }
};

// After IANA's registries of special-purpose addresses. The first block that fits decides.
constexpr std::array v4_blocks{
    Block{{0}, 8},  // Linux takes 0.0.0.0 for this machine.
    Block{{10}, 8, AddressKind::site},
    Block{{100, 64}, 10, AddressKind::site},
    Block{{127}, 8, AddressKind::loopback},
    Block{{168, 63, 129, 16}, 32, AddressKind::link_local},  // Azure's host agent.
    Block{{169, 254}, 16, AddressKind::link_local},
    Block{{172, 16}, 12, AddressKind::site},
    Block{{192, 0, 0}, 24},
    Block{{192, 0, 2}, 24},
    Block{{192, 88, 99}, 24},
    Block{{192, 168}, 16, AddressKind::site},
    Block{{198, 18}, 15},
    Block{{198, 51, 100}, 24},
    Block{{203, 0, 113}, 24},
    Block{{224}, 3},
    Block{{}, 0, AddressKind::global},
};

constexpr std::array v6_blocks{
    Block{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}, 128, AddressKind::loopback},
    Block{{0xfc}, 7, AddressKind::site},
    Block{{0xfe, 0x80}, 10, AddressKind::link_local},
    Block{{0xfe, 0xc0}, 10, AddressKind::site},
    Block{{0x20, 0x01}, 23},  // Teredo is among these.
    Block{{0x20, 0x01, 0x0d, 0xb8}, 32},
    Block{{0x3f, 0xff}, 20},
    Block{{0x20}, 3, AddressKind::global},
    Block{{}, 0},
};

constexpr Block mapped{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}, 96};
constexpr Block nat64{{0, 0x64, 0xff, 0x9b}, 96};
constexpr Block six_to_four{{0x20, 0x02}, 16};

AddressKind kind_in(std::span<const Block> blocks, Octets address) {
  const auto fits = [&](const Block& block) { return block.holds(address); };
  return std::find_if(blocks.begin(), blocks.end(), fits)->kind;
}

}  // namespace

bool IpAddress::is_v4() const {
  return mapped.holds(bytes);
}

std::optional<IpAddress> parse_address(std::string_view text) {
  // inet_aton would ignore all that follows a space or a NUL.
  if (text.find_first_not_of("0123456789abcdefABCDEFxX.:") != std::string_view::npos) {
    return std::nullopt;
  }
  const std::string terminated{text};
  IpAddress address{mapped.prefix};
  if (in_addr v4{}; ::inet_aton(terminated.c_str(), &v4) != 0) {
    std::memcpy(&address.bytes[12], &v4, sizeof v4);
    return address;
  }
  if (::inet_pton(AF_INET6, terminated.c_str(), address.bytes.data()) == 1) {
    return address;
  }
  return std::nullopt;
}

std::string to_string(const IpAddress& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool v4 = address.is_v4();
  return ::inet_ntop(v4 ? AF_INET : AF_INET6, &address.bytes[v4 ? 12 : 0], text.data(),
                     text.size());
}

AddressKind classify(const IpAddress& address) {
  const Octets bytes{address.bytes};
  if (mapped.holds(bytes) || nat64.holds(bytes)) {
    return kind_in(v4_blocks, bytes.subspan(12));
  }
  if (six_to_four.holds(bytes)) {
    return kind_in(v4_blocks, bytes.subspan(2, 4));
  }
  return kind_in(v6_blocks, bytes);
}

std::string_view to_string(AddressKind kind) {
  constexpr std::array names{"public", "loopback", "private", "link-local", "reserved"};
  return names.at(static_cast<std::size_t>(kind));
}

}  // namespace hutch
