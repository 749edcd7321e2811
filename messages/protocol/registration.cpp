#include <caf/actor_system_config.hpp>
#include <fmt/core.h>

#include <hutch/messages/protocol/wire.hpp>

namespace hutch {
namespace {

template <class T>
void add_type(caf::actor_system_config& config) {
  if constexpr (caf::type_nr<T>::value == 0) {
    config.add_message_type<T>(fmt::format("hutch.{}", detail::wire_position<T>));
  }
}

template <class... Types>
void add_types(caf::actor_system_config& config, TypeList<Types...> /*list*/) {
  (add_type<Types>(config), ...);
}

}  // namespace

void add_message_types(caf::actor_system_config& config) {
  add_types(config, detail::WireTypes{});
}

}  // namespace hutch
