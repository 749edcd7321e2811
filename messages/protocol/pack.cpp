#include <caf/actor_system_config.hpp>
#include <caf/detail/dynamic_message_data.hpp>
#include <caf/exit_reason.hpp>
#include <caf/sec.hpp>
#include <caf/type_erased_value.hpp>
#include <fmt/core.h>

#include <hutch/messages/protocol/wire_ids.hpp>

namespace hutch {
namespace {

constexpr auto error_category = caf::atom("hutch");

/// One of Hutch's values inside a CAF message. CAF's own classes for this take several times as
/// long to compile, and there are about ninety types.
template <class T>
class Boxed final : public caf::type_erased_value {
 public:
  Boxed() = default;
  explicit Boxed(T&& value) : value_(std::move(value)) {}

  caf::rtti_pair type() const override { return caf::make_rtti_pair<T>(); }
  const void* get() const override { return &value_; }
  void* get_mutable() override { return &value_; }
  caf::type_erased_value_ptr copy() const override {
    return caf::type_erased_value_ptr{new Boxed{*this}};
  }
  caf::error load(caf::deserializer& source) override { return source(value_); }
  caf::error save(caf::serializer& sink) const override { return sink(const_cast<T&>(value_)); }

  // Fields may hold secrets, so a printed message shows none.
  std::string stringify() const override { return "hutch()"; }

 private:
  T value_{};
};

caf::message message_of(caf::type_erased_value_ptr value) {
  auto data = caf::make_counted<caf::detail::dynamic_message_data>();
  data->append(std::move(value));
  return caf::message{caf::message::data_ptr{data.release(), false}};
}

template <class T>
caf::message pack_as(void* value) {
  return message_of(caf::type_erased_value_ptr{new Boxed<T>{std::move(*static_cast<T*>(value))}});
}

template <class T>
caf::type_erased_value_ptr make_empty() {
  return caf::type_erased_value_ptr{new Boxed<T>};
}

void add_type(caf::actor_system_config& config, detail::WireId id, caf::rtti_pair type,
              caf::type_erased_value_ptr (*make)()) {
  // CAF gives its own types, such as strings, a number and no `type_info`.
  if (const auto* info = type.second; info != nullptr) {
    const auto name = fmt::format("hutch.{}", id);
    config.type_names_by_rtti.emplace(*info, name);
    config.value_factories_by_name.emplace(name, make);
    config.value_factories_by_rtti.emplace(*info, make);
  }
}

template <class... Types>
void add_types(caf::actor_system_config& config, TypeList<Types...> /*list*/) {
  (add_type(config, detail::wire_id<Types>, caf::make_rtti_pair<Types>(), &make_empty<Types>), ...);
}

template <class... Types>
constexpr auto packers(TypeList<Types...> /*list*/) {
  return std::array{&pack_as<Types>...};
}

}  // namespace

void add_message_types(caf::actor_system_config& config) {
  add_types(config, detail::WireTypes{});
}

caf::message detail::pack_at(int position, void* value) {
  static constexpr auto table = packers(WireTypes{});
  return table.at(position)(value);
}

caf::error to_caf_error(Error error) {
  const auto code = static_cast<std::uint8_t>(error.code);
  return {code, error_category, pack(std::move(error))};
}

Error from_caf_error(const caf::error& error) {
  if (error.category() == error_category && error.context().match_elements<Error>()) {
    return error.context().get_as<Error>(0);
  }
  if (error == caf::sec::request_timeout) {
    return {Errc::timeout, "The actor did not answer in time"};
  }
  if (error == caf::exit_reason::remote_link_unreachable) {
    return {Errc::node_unavailable, "The actor's node cannot be reached"};
  }
  if (!error || error == caf::sec::request_receiver_down || error.category() == caf::atom("exit")) {
    return {Errc::sandbox_lost, "The actor has ended; ask the runtime for the session again"};
  }
  return {Errc::internal, fmt::format("The actor failed: {}", caf::to_string(error))};
}

}  // namespace hutch
