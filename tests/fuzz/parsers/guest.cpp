#include <fuzz/parser.hpp>

#include <hutch/providers/parts/guest/protocol.hpp>

namespace hutch::fuzz {
namespace {

std::vector<std::string> guest_packets() {
  return {guest::encode(guest::Ready{}), guest::encode(guest::Exited{.status = 256}),
          guest::encode(guest::Run{.arguments = 1}, {"/\0true\0", 7})};
}

void feed_guest(std::string_view packet) {
  if (const auto parsed = guest::parse(packet)) {
    require(guest::encode(parsed->message, parsed->text) == packet, "a packet encodes as it came");
  }
}

const Parser guest_parser{"guest", guest_packets, feed_guest};

}  // namespace
}  // namespace hutch::fuzz
