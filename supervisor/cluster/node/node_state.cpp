#include <hutch/supervisor/cluster/node/listing.hpp>
#include <hutch/supervisor/cluster/node/node_state.hpp>

namespace hutch::cluster {
namespace {

using namespace std::chrono_literals;

// What has not reached etcd by then is written by the node's next run.
constexpr Duration time_to_write = 1s;

}  // namespace

void NodeHandle::open(std::shared_ptr<MailboxHandle> mailbox, NodeState& state) {
  const std::scoped_lock lock{mutex_};
  mailbox_ = std::move(mailbox);
  state_ = &state;
}

void NodeHandle::post(std::function<void(NodeState&)> task) {
  std::unique_lock lock{mutex_};
  const auto mailbox = mailbox_;
  auto* state = state_;
  lock.unlock();
  if (mailbox) {
    mailbox->post([state, task = std::move(task)] { task(*state); });
  }
}

void NodeHandle::claim(const SessionRecord& record, Done<void> done) {
  post([record, done = std::move(done)](NodeState& node) {
    node.tasks().add(node.writer().claim_clone(record), done);
  });
}

void NodeHandle::on_recorded(const SessionRecord& record) {
  post([record](NodeState& node) { node.writer().on_recorded(record); });
}

void NodeHandle::note_files(const SessionRecord& record, Done<void> done) {
  post([uid = record.uid, epoch = record.epoch, done = std::move(done)](NodeState& node) {
    node.tasks().add(node.writer().note_files(uid, epoch), done);
  });
}

void NodeHandle::erase(const SessionRecord& record, Done<void> done) {
  post([uid = record.uid, done = std::move(done)](NodeState& node) {
    node.tasks().add(node.writer().erase(uid), done);
  });
}

NodeState::NodeState(Self self, Arguments arguments)
    : self_(self),
      arguments_(std::move(arguments)),
      inbox_(self.task_sender(), arguments_.local.context->services->reactor()),
      node_{.system = self.system(),
            .inbox = inbox_,
            .services = *arguments_.local.context->services,
            .directory = *arguments_.directory,
            .peers = *arguments_.peers,
            .local = arguments_.local.supervisor,
            .id = arguments_.id,
            .takeover_time = arguments_.takeover_time},
      peer_health_(node_, [this](Envelope envelope, Answer answer) {
        owner_.serve(node_.id, std::move(envelope), std::move(answer));
      }) {
  arguments_.node_handle->open(inbox_.mailbox(), *this);
}

// Joining

void NodeState::handle(node_control::Join request, const Reply<Ok>& reply) {
  tasks_.add(enter_cluster(std::move(request.self)), reply);
}

Task<Result<void>> NodeState::enter_cluster(std::optional<NodeRecord> self) {
  // The node serves once it has checked what it owns, and by then it must know the others. Until
  // it does, the latest renewal is only kept.
  const auto kept = std::make_shared<std::optional<Renewal>>(Renewal{});
  const auto on_renewal = [this, kept, mailbox = inbox_.mailbox()](Renewal renewal) {
    mailbox->post([this, kept, renewal] {
      kept->has_value() ? void(*kept = renewal) : owner_.on_renewal(renewal);
    });
  };
  if (self) {
    HUTCH_AWAIT(
        node_.ask_etcd<void>(&Directory::join, *self, node_.services.state().path(), on_renewal));
  }
  HUTCH_AWAIT(node_.ask_etcd<void>(&Directory::watch_nodes, [](const NodeTable& /*table*/) {}));
  if (self) {
    auto checked = node_.wait_for<void>(&Owner::await_first_check, owner_);
    owner_.on_renewal(*std::exchange(*kept, std::nullopt));
    HUTCH_AWAIT(std::move(checked));
  }
  co_return Result<void>{};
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
  tasks_.add(list_cluster(node_, peer_health_), reply);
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
  tasks_.add(forget(request.node), reply);
}

Task<Result<node_control::Forgotten>> NodeState::forget(std::string name) {
  HUTCH_AWAIT_LET(nodes, node_.ask_etcd<NodeTable>(&Directory::read_nodes));
  HUTCH_CO_LET(id, node_to_forget(*nodes, name));
  HUTCH_AWAIT_LET(sessions, node_.ask_etcd<std::size_t>(&Directory::forget, id));
  co_return node_control::Forgotten{sessions};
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
  if (!std::exchange(shutting_down_, true)) {
    tasks_.add(shut_down());
  }
}

Task<> NodeState::shut_down() {
  owner_.close();
  auto stopping = node_.wait_for<caf::message>(ask_actor, node_.system,
                                               caf::actor_cast<caf::strong_actor_ptr>(node_.local),
                                               pack(request::Shutdown{}));
  [[maybe_unused]] const auto stopped = co_await stopping;
  const Deadline latest = deadline_after(time_to_write);
  while (owner_.writer().busy() && Deadline::clock::now() < latest) {
    co_await node_.sleep_for(10ms);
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
