#include <caf/actor_system_config.hpp>
#include <caf/io/middleman.hpp>
#include <caf/openssl/manager.hpp>
#include <caf/scoped_actor.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/supervisor/cluster/peers/greeting.hpp>
#include <hutch/supervisor/cluster/peers/peers.hpp>
#include <hutch/supervisor/cluster/peers/tls/address.hpp>
#include <hutch/supervisor/cluster/peers/tls/certificates.hpp>
#include <hutch/supervisor/cluster/peers/tls/tls_stream.hpp>
#include <hutch/supervisor/cluster/remote/remote.hpp>

namespace hutch {
namespace {

// With `middleman.connection-timeout` set, CAF drops some healthy connections in mid-handshake.
constexpr int connect_attempts = 3;

struct Published {
  caf::strong_actor_ptr actor{};
  cluster::Greeting greeting{};
  caf::error error{};
};

Published connect(caf::actor_system& system, const HostAndPort& node, Duration timeout) {
  Published found;
  caf::scoped_actor self{system};
  self->request(system.openssl_manager().actor_handle(), timeout, caf::connect_atom::value,
                node.host, node.port)
      .receive(
          [&](const caf::node_id& /*node*/, caf::strong_actor_ptr& actor,
              cluster::Greeting& greeting) {
            found = {std::move(actor), std::move(greeting)};
          },
          [&](caf::error& error) { found.error = std::move(error); });
  // For a moment after a connection has ended, CAF still answers from its cache.
  if (found.actor && found.actor->get()->getf(caf::abstract_actor::is_terminated_flag)) {
    return {.error = caf::sec::cannot_connect_to_node};
  }
  return found;
}

Result<void> check(const Published& found) {
  if (found.error == caf::sec::request_timeout) {
    return fail(Errc::node_unavailable, "it does not answer");
  }
  // CAF has one error for a port that is closed and for a certificate that is wrong.
  if (found.error || !found.actor) {
    return fail(Errc::node_unavailable,
                "no connection could be made. Check that it runs, that this is its port for nodes, "
                "and that the certificates are its cluster's");
  }
  return cluster::check_greeting(found.greeting, cluster::message_version);
}

}  // namespace

Result<void> configure_remote(caf::actor_system_config& config,
                              const std::filesystem::path& certificates) {
  // CAF reads the files only when it connects, and would not say what is wrong with them.
  HUTCH_TRY(cluster::load_credentials(certificates));
  add_message_types(config);
  config.load<caf::io::middleman>().load<caf::openssl::manager>();
  config.openssl_cafile = certificates / cluster::authority_file;
  config.openssl_certificate = certificates / cluster::certificate_file;
  config.openssl_key = certificates / cluster::key_file;
  return {};
}

Result<SupervisorActor> remote_supervisor(caf::actor_system& system, std::string_view address,
                                          Duration timeout) {
  if (!system.has_openssl_manager() || !system.openssl_manager().authentication_enabled()) {
    return fail(Errc::invalid_config,
                "The actor system has no certificates. Call configure_remote before making it");
  }
  HUTCH_LET(node, cluster::split_address(address));
  auto found = connect(system, node, timeout);
  for (int attempt = 1; attempt < connect_attempts; ++attempt) {
    if (found.error && found.error != caf::sec::request_timeout) {
      found = connect(system, node, timeout);
    }
  }
  if (const auto usable = check(found); !usable) {
    return fail(Errc::node_unavailable, "Cannot reach the node at {}: {}", address,
                usable.error().message);
  }
  return caf::actor_cast<SupervisorActor>(std::move(found.actor));
}

}  // namespace hutch
