#include <cstring>
#include <type_traits>

#include <hutch/providers/parts/guest/protocol.hpp>

namespace hutch::guest {
namespace {

// A packet is the alternative's index in one byte, its fields as they lie in memory, and the text.
template <class Body>
constexpr std::size_t size_of() {
  static_assert(std::is_empty_v<Body> || std::has_unique_object_representations_v<Body>,
                "Padding would carry the sender's memory along");
  static_assert(sizeof(Body) < max_bare_packet);
  return std::is_empty_v<Body> ? 0 : sizeof(Body);
}

template <std::size_t Index = 0>
std::optional<Parsed> parse_fields(std::size_t index, std::string_view bytes) {
  if constexpr (Index == std::variant_size_v<Message>) {
    return std::nullopt;
  } else {
    using Body = std::variant_alternative_t<Index, Message>;
    if (index != Index) {
      return parse_fields<Index + 1>(index, bytes);
    }
    if (bytes.size() < size_of<Body>()) {
      return std::nullopt;
    }
    Body fields;
    std::memcpy(static_cast<void*>(&fields), bytes.data(), size_of<Body>());
    return Parsed{.message = fields, .text = bytes.substr(size_of<Body>())};
  }
}

}  // namespace

std::string encode(const Message& message, std::string_view text) {
  std::string packet;
  packet.reserve(max_bare_packet + text.size());
  packet += static_cast<char>(message.index());
  std::visit(
      [&]<class Body>(const Body& fields) {
        packet.append(reinterpret_cast<const char*>(&fields), size_of<Body>());
      },
      message);
  packet += text;
  return packet;
}

std::optional<Parsed> parse(std::string_view packet) {
  if (packet.empty()) {
    return std::nullopt;
  }
  return parse_fields(static_cast<unsigned char>(packet.front()), packet.substr(1));
}

}  // namespace hutch::guest
