#include <caf/exit_reason.hpp>
#include <caf/sec.hpp>
#include <fmt/core.h>

#include <hutch/messages/protocol/wire.hpp>

namespace hutch {
namespace {

constexpr auto error_category = caf::atom("hutch");

template <class T>
caf::message pack_as(void* value) {
  return caf::make_message(std::move(*static_cast<T*>(value)));
}

template <class... Types>
constexpr auto packers(TypeList<Types...> /*list*/) {
  return std::array{&pack_as<Types>...};
}

}  // namespace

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
