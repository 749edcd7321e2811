#include <hutch/platform/awaited.hpp>
#include <hutch/supervisor/cluster/node/node_state.hpp>
#include <hutch/supervisor/cluster/peers/tls/certificates.hpp>

namespace hutch::cluster {
namespace {

Result<void> check(const SupervisorOptions& local, const NodeOptions& options) {
  if (!local.factory) {
    if (!options.listen.empty() || !options.advertise.empty()) {
      return fail(Errc::invalid_config,
                  "A runtime without a session callback is a client, and has no address");
    }
    return {};
  }
  if (local.state_directory.empty()) {
    return fail(Errc::invalid_config, "A node needs a state directory, which holds its identity");
  }
  if (options.listen.empty()) {
    return fail(Errc::invalid_config, "A node needs an address to listen on for the other nodes");
  }
  const auto& address = options.advertise.empty() ? options.listen : options.advertise;
  if (address.starts_with("0.0.0.0:") || address.starts_with("[::]:") || address.starts_with(':')) {
    return fail(Errc::invalid_config,
                "Other nodes cannot reach '{}'; give an address to advertise as well", address);
  }
  if (const auto colon = address.rfind(':');
      colon == std::string::npos || colon + 1 == address.size() ||
      address.find_first_not_of("0123456789", colon + 1) != std::string::npos) {
    return fail(Errc::invalid_config, "The node's address '{}' is not ADDRESS:PORT", address);
  }
  return {};
}

std::string advertised(const NodeOptions& options, std::uint16_t port) {
  const auto& address = options.advertise.empty() ? options.listen : options.advertise;
  return address.ends_with(":0") ? address.substr(0, address.size() - 1) + std::to_string(port)
                                 : address;
}

Result<void> ask_and_wait(caf::actor_system& system, const SupervisorActor& actor,
                          caf::message request) {
  const auto reply = block_on<caf::message>([&](Answer answer) {
    ask_actor(system, caf::actor_cast<caf::strong_actor_ptr>(actor), std::move(request),
              std::move(answer));
  });
  return reply.map([](const caf::message& /*content*/) {});
}

PeersOptions peers_options(const NodeOptions& options, const std::string& id,
                           const std::shared_ptr<NodeHandle>& node_handle) {
  return {.id = id.empty() ? make_uid() : id,
          .certificates = options.certificates,
          .serve =
              [node_handle](const std::string& peer, caf::message request, PeerReply reply) {
                node_handle->post([peer, request = std::move(request), reply = std::move(reply)](
                                      NodeState& node) { node.serve(peer, request, reply); });
              },
          .on_gone =
              [node_handle](const std::string& peer) {
                node_handle->post([peer](NodeState& node) { node.on_peer_gone(peer); });
              },
          .log = options.directory.log};
}

Result<void> enter(caf::actor_system& system, const Node& node, Peers& peers,
                   const NodeOptions& options) {
  const auto& actor = node.supervision.supervisor;
  node_control::Join request;
  if (!node.id.empty()) {
    HUTCH_LET(port, peers.listen(options.listen, actor));
    request.self = {.id = node.id,
                    .address = advertised(options, port),
                    .version = HUTCH_VERSION,
                    .protocol = message_version,
                    .capacity = options.capacity};
  }
  return ask_and_wait(system, actor, pack(std::move(request)));
}

}  // namespace

Result<Node> join(caf::actor_system& system, SupervisorOptions local, NodeOptions options) {
  HUTCH_TRY(check(local, options));
  const bool owns = local.factory != nullptr;
  const auto node_handle = std::make_shared<NodeHandle>();
  local.registrar = node_handle;
  options.directory.log = local.log;
  HUTCH_LET(secrets, read_shared_secrets(options.certificates));
  options.directory.secrets = std::move(secrets);
  HUTCH_LET(opened, Directory::open(options.directory));
  std::shared_ptr<Directory> directory = std::move(opened);
  HUTCH_LET(supervision, spawn_supervisor(system, std::move(local)));
  auto& services = *supervision.context->services;
  HUTCH_TRY(services.shared<Fence>().raise());
  const auto id = owns ? services.state().identity() : std::string{};
  HUTCH_LET(started, Peers::start(system, peers_options(options, id, node_handle)));
  const std::shared_ptr<Peers> peers = std::move(started);

  Node node{.supervision = supervision, .id = id, .directory = directory};
  node.supervision.supervisor = spawn_actor<SupervisorActor, NodeState, NodeRequests>(
      system, NodeState::Arguments{supervision, node_handle, std::move(directory), peers, id,
                                   options.directory.takeover_time});
  if (auto entered = enter(system, node, *peers, options); !entered) {
    std::ignore = ask_and_wait(system, node.supervision.supervisor, pack(request::Shutdown{}));
    return Failure{std::move(entered.error())};
  }
  return node;
}

}  // namespace hutch::cluster
