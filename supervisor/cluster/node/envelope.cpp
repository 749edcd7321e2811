#include <fmt/core.h>

#include <hutch/messages/protocol/ask.hpp>
#include <hutch/supervisor/cluster/node/envelope.hpp>
#include <hutch/supervisor/cluster/peers/tls/certificates.hpp>

namespace hutch::cluster {
namespace {

constexpr auto envelope_tag = caf::atom("envelope");

constexpr std::string_view waiting_prefix = "The session waits for the node";

// CAF would copy the content, which may be large.
template <class... Types>
caf::message take(caf::type_erased_tuple& content, TypeList<Types...> /*list*/) {
  caf::message taken;
  const auto take_as = [&](auto* value) {
    if (value != nullptr) {
      taken = pack(std::move(*value));
    }
    return value != nullptr;
  };
  return (take_as(unpack<Types>(content)) || ...) ? taken : caf::message::copy(content);
}

}  // namespace

caf::message seal(Envelope envelope) {
  return caf::make_message(envelope_tag, static_cast<std::uint8_t>(envelope.topic),
                           std::move(envelope.uid), envelope.epoch, std::move(envelope.body));
}

std::optional<Envelope> unseal(const caf::message& message) {
  if (!message.match_elements<caf::atom_value, std::uint8_t, std::string, std::uint64_t,
                              caf::message>() ||
      message.get_as<caf::atom_value>(0) != envelope_tag) {
    return std::nullopt;
  }
  return Envelope{static_cast<Topic>(message.get_as<std::uint8_t>(1)),
                  message.get_as<std::string>(2), message.get_as<std::uint64_t>(3),
                  message.get_as<caf::message>(4)};
}

bool is_report_of_loss(const caf::message& request, const Result<caf::message>& reply) {
  if (!reply) {
    return reply.error().code == Errc::files_lost && peek<request::OpenPort>(request) == nullptr;
  }
  const auto* started = peek<StartResult>(*reply);
  return started != nullptr && started->replaced;
}

void ask_actor(caf::actor_system& system, const caf::strong_actor_ptr& receiver,
               caf::message request, Answer answer) {
  ask_message(
      system, receiver, std::move(request),
      [answer = std::move(answer)](const Result<caf::type_erased_tuple*>& reply) {
        answer(reply.map([](auto* content) { return take(*content, detail::ReplyTypes{}); }));
      });
}

Error no_room() {
  return {Errc::resource_exhausted,
          "No node has room for the session; add a node, or destroy sandboxes"};
}

Error owner_may_return() {
  return {Errc::node_unavailable,
          "The session's node is silent. The others have only just reached etcd, so it is given "
          "up to the takeover time to return too; try again"};
}

Error waits_for_node(std::string_view node) {
  return {
      Errc::node_unavailable,
      fmt::format("{0} {1}, which is silent and alone has its files. Bring that node "
                  "back, destroy the session, or give the files up with `hutch cluster forget {1}`",
                  waiting_prefix, node)};
}

Error unreadable_variables(std::string_view node) {
  return {Errc::node_unavailable,
          fmt::format(
              "{} {}, since its variables in etcd were encrypted with other certificates. Bring "
              "that node back with its state directory, "
              "or copy the earlier {} into each node's certificates as {} and restart the nodes",
              waiting_prefix, node, key_file, old_key_file)};
}

bool is_waiting_for_node(const Error& error) {
  return error.code == Errc::node_unavailable && error.message.starts_with(waiting_prefix);
}

}  // namespace hutch::cluster
