#include <hutch/supervisor/cluster/node/listing.hpp>
#include <hutch/supervisor/cluster/node/node_state.hpp>

namespace hutch::cluster {
namespace {

using namespace std::chrono_literals;

// What has not reached etcd by then is written by the node's next run.
constexpr Duration time_to_write = 1s;

}  // namespace

NodeState::NodeState(Self self, Arguments arguments)
    : self_(self),
      held_(std::move(arguments)),
      inbox_(self.chore_sender(), held_.local.context->services->reactor()),
      node_{.system = self.system(),
            .inbox = inbox_,
            .services = *held_.local.context->services,
            .directory = *held_.directory,
            .peers = *held_.peers,
            .local = held_.local.supervisor,
            .id = held_.id,
            .takeover_time = held_.takeover_time},
      peer_health_(node_, [this](Envelope envelope, Answer answer) {
        owner_.serve(node_.id, std::move(envelope), std::move(answer));
      }) {
  held_.node_handle->open(inbox_.mailbox(), *this);
}

// Joining

void NodeState::handle(node_control::Join request, const Reply<Ok>& reply) {
  if (!request.self) {
    return watch_nodes(reply);
  }
  // The node serves once it has checked what it owns, and by then it must know the others.
  const auto first = std::make_shared<std::optional<Renewal>>(Renewal{});
  const auto on_renewal = [this, first, mailbox = inbox_.mailbox()](Renewal renewal) {
    mailbox->post([this, first, renewal] {
      first->has_value() ? void(*first = renewal) : owner_.on_renewal(renewal);
    });
  };
  const auto watching = [this, first, reply](Result<void> watched) {
    if (!watched) {
      return reply(std::move(watched));
    }
    owner_.await_first_check(reply);
    owner_.on_renewal(*std::exchange(*first, std::nullopt));
  };
  node_.directory.join(std::move(*request.self), node_.services.state().path(), on_renewal,
                       inbox_.expect<void>([this, watching](Result<void> joined) {
                         joined ? watch_nodes(watching) : watching(std::move(joined));
                       }));
}

void NodeState::watch_nodes(Done<void> done) {
  node_.directory.watch_nodes([](const NodeTable& /*table*/) {}, inbox_.expect(std::move(done)));
}

// This process's requests

Result<void> NodeState::check_open() const {
  if (shutting_down_) {
    return fail(Errc::cancelled, "The runtime is shutting down");
  }
  return {};
}

void NodeState::handle(request::Open request, const Reply<SandboxRef>& reply) {
  auto valid = check_open().and_then([&] { return validate_id("session's id", request.session); });
  if (!valid) {
    return reply(Failure{std::move(valid.error())});
  }
  router_.open({.session = std::move(request.session), .create = std::move(request.options)},
               reply);
}

void NodeState::handle(const request::Find& request, const Reply<SandboxRef>& reply) {
  if (auto open = check_open(); !open) {
    return reply(Failure{std::move(open.error())});
  }
  if (!validate_id("name", request.name)) {
    return reply(fail(Errc::not_found, "There is no sandbox or session '{}'", request.name));
  }
  router_.open({.uid = request.name, .session = request.name}, reply);
}

void NodeState::handle(request::List /*request*/, const Reply<std::vector<SandboxInfo>>& reply) {
  list_cluster(node_, peer_health_, reply);
}

void NodeState::handle(node_control::ReadNodes /*request*/,
                       const Reply<node_control::Nodes>& reply) {
  node_.directory.read_nodes(inbox_.expect<NodeTable>([reply](const Result<NodeTable>& table) {
    reply(table.map([](const NodeTable& nodes) { return node_control::Nodes{nodes}; }));
  }));
}

void NodeState::handle(const node_control::Drain& request,
                       const Reply<node_control::Drained>& reply) {
  moves_.drain(request.node, [reply](const Result<std::size_t>& moved) {
    reply(moved.map([](std::size_t count) { return node_control::Drained{count}; }));
  });
}

void NodeState::handle(const node_control::Forget& request,
                       const Reply<node_control::Forgotten>& reply) {
  const auto marked = [reply](const Result<std::size_t>& sessions) {
    reply(sessions.map([](std::size_t count) { return node_control::Forgotten{count}; }));
  };
  const auto read = [this, name = request.node, marked](const Result<NodeTable>& nodes) {
    const auto id =
        nodes.and_then([&](const NodeTable& table) { return node_to_forget(*table, name); });
    id ? node_.directory.forget(*id, inbox_.expect<std::size_t>(marked))
       : marked(Failure{id.error()});
  };
  node_.directory.read_nodes(inbox_.expect<NodeTable>(read));
}

// Other processes' requests

void NodeState::serve(const std::string& peer, const caf::message& request, Answer answer) {
  if (auto envelope = unseal(request)) {
    return owner_.serve(peer, std::move(*envelope), std::move(answer));
  }
  if (shutting_down_) {
    return answer(fail(Errc::node_unavailable, "The node {} is stopping", node_.id));
  }
  moves_.serve(peer, request, std::move(answer));
}

void NodeState::on_peer_gone(const std::string& peer) {
  owner_.on_peer_gone(peer);
  moves_.on_peer_gone(peer);
}

// Ending

void NodeState::handle(request::Shutdown /*request*/, const Reply<Ok>& reply) {
  shutdown_replies_.push_back(reply);
  on_exit_request();
}

void NodeState::on_exit_request() {
  if (std::exchange(shutting_down_, true)) {
    return;
  }
  owner_.close();
  ask_actor(node_.system, caf::actor_cast<caf::strong_actor_ptr>(node_.local),
            pack(request::Shutdown{}), inbox_.expect<caf::message>([this](const auto& /*reply*/) {
              quit_when_written(deadline_after(time_to_write));
            }));
}

void NodeState::quit_when_written(Deadline latest) {
  if (owner_.writer().busy() && Deadline::clock::now() < latest) {
    quitting_ = inbox_.after(10ms, [this, latest] { quit_when_written(latest); });
    return;
  }
  node_.peers.stop();
  // This comes after the answers that the stop has given.
  inbox_.mailbox()->post([this] {
    for (const auto& reply : std::exchange(shutdown_replies_, {})) {
      reply({});
    }
    self_.quit();
  });
}

}  // namespace hutch::cluster
