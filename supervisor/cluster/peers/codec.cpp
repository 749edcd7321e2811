#include <algorithm>
#include <array>
#include <typeindex>
#include <unordered_map>

#include <caf/actor_system.hpp>
#include <caf/binary_deserializer.hpp>
#include <caf/detail/dynamic_message_data.hpp>
#include <caf/make_counted.hpp>
#include <caf/sec.hpp>
#include <caf/serializer_impl.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/protocol/wire.hpp>
#include <hutch/supervisor/cluster/peers/codec.hpp>

namespace hutch::cluster {
namespace {

/// CAF's number for a type of its own, or `first_wire_tag` plus a place in `WireTypes`.
using Tag = std::uint16_t;
constexpr Tag first_wire_tag = 256;
constexpr Tag message_tag = caf::type_nr<caf::message>::value;
constexpr Tag error_tag = caf::type_nr<caf::error>::value;

constexpr int max_depth = 8;

template <class... Types>
constexpr auto infos_of(TypeList<Types...> /*list*/) {
  return std::array{&typeid(Types)...};
}

constexpr auto wire_types = infos_of(detail::WireTypes{});

/// Zero for a type that cannot cross.
Tag tag_of(const caf::rtti_pair& type) {
  // Never destroyed, since a reply may be given while the program exits.
  static const auto& tags = *[] {
    auto* table = new std::unordered_map<std::type_index, Tag>;
    for (const auto* info : wire_types) {
      table->emplace(*info, first_wire_tag + table->size());
    }
    return table;
  }();
  if (type.first != 0) {
    return type.first == error_tag ? 0 : type.first;
  }
  const auto found = tags.find(*type.second);
  return found == tags.end() ? 0 : found->second;
}

caf::error write(caf::serializer& sink, const caf::message& message) {
  auto size = static_cast<std::uint32_t>(message.size());
  caf::error error = sink(size);
  for (std::uint32_t index = 0; index < size && !error; ++index) {
    Tag tag = tag_of(message.type(index));
    error = tag == 0 ? caf::error{caf::sec::unknown_type} : sink(tag);
    if (!error) {
      error = tag == message_tag ? write(sink, message.get_as<caf::message>(index))
                                 : message.save(index, sink);
    }
  }
  return error;
}

caf::type_erased_value_ptr blank_value(const caf::actor_system& system, Tag tag) {
  if (tag > 0 && tag < caf::type_nrs) {
    return system.types().make_value(tag);
  }
  if (tag >= first_wire_tag && tag < first_wire_tag + wire_types.size()) {
    return system.types().make_value(*wire_types[tag - first_wire_tag]);
  }
  return nullptr;
}

caf::error read(const caf::actor_system& system, caf::deserializer& source, caf::message& message,
                int depth) {
  std::uint32_t size = 0;
  if (auto error = source(size); error || size == 0) {
    return error;
  }
  auto elements = caf::make_counted<caf::detail::dynamic_message_data>();
  for (std::uint32_t index = 0; index < size; ++index) {
    Tag tag = 0;
    if (auto error = source(tag)) {
      return error;
    }
    auto value = blank_value(system, tag);
    if (!value || depth > max_depth) {
      return caf::sec::unknown_type;
    }
    if (auto error = tag == message_tag
                         ? read(system, source, value->get_mutable_as<caf::message>(), depth + 1)
                         : value->load(source)) {
      return error;
    }
    elements->append(std::move(value));
  }
  message = caf::message{caf::detail::message_data::cow_ptr{std::move(elements)}};
  return {};
}

}  // namespace

Result<std::string> encode(const caf::message& message) {
  std::string bytes;
  caf::serializer_impl<std::string> sink{nullptr, bytes};
  if (write(sink, message)) {
    return fail(Errc::internal, "A message holds something that cannot go to another node");
  }
  return bytes;
}

Result<caf::message> decode(const caf::actor_system& system, std::string_view bytes) {
  caf::binary_deserializer source{nullptr, bytes.data(), bytes.size()};
  caf::message message;
  if (read(system, source, message, 0) || source.remaining() != 0) {
    return fail(Errc::internal,
                "A message from another node cannot be read. Run the same Hutch on every node");
  }
  return message;
}

}  // namespace hutch::cluster
