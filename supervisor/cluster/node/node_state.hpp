#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <hutch/actors/registrar.hpp>
#include <hutch/messages/protocol/state_actor.hpp>
#include <hutch/platform/task_set.hpp>
#include <hutch/supervisor/cluster/moves/moves.hpp>
#include <hutch/supervisor/cluster/node/node.hpp>
#include <hutch/supervisor/cluster/node/owner.hpp>
#include <hutch/supervisor/cluster/node/router.hpp>
#include <hutch/supervisor/cluster/peers/peers.hpp>

namespace hutch::cluster {

namespace node_control {

/// The actor's first request. A client has no `self`.
struct Join {
  using Reply = Ok;
  static constexpr bool local_only = true;
  std::optional<NodeRecord> self{};
};

}  // namespace node_control

using NodeRequests =
    Joined<SupervisorRequests, TypeList<node_control::Join, node_control::ReadNodes,
                                        node_control::Drain, node_control::Forget>>;

class NodeState;

/// How other threads reach the node's actor: the network's and its own sandboxes'. It is made
/// before the actor, since the supervisor and `Peers` need it first.
class NodeHandle final : public Registrar {
 public:
  void open(std::shared_ptr<MailboxHandle> mailbox, NodeState& state);

  /// Drops the task if the actor has not begun, or has ended.
  void post(std::function<void(NodeState&)> task);

  void claim(const SessionRecord& record, Done<void> done) override;
  void on_recorded(const SessionRecord& record) override;
  void note_files(const SessionRecord& record, Done<void> done) override;
  void erase(const SessionRecord& record, Done<void> done) override;

 private:
  std::mutex mutex_;
  std::shared_ptr<MailboxHandle> mailbox_;
  NodeState* state_ = nullptr;
};

/// The state of the actor that stands in front of the local supervisor.
class NodeState {
 public:
  struct Arguments {
    Supervision local{};
    std::shared_ptr<NodeHandle> node_handle{};
    std::shared_ptr<Directory> directory{};
    std::shared_ptr<Peers> peers{};
    std::string id{};
    Duration takeover_time{};
  };

  NodeState(Self self, Arguments arguments);

  void handle(request::Open request, const Reply<SandboxRef>& reply);
  void handle(const request::Find& request, const Reply<SandboxRef>& reply);
  void handle(request::List request, const Reply<std::vector<SandboxInfo>>& reply);
  void handle(request::Shutdown request, const Reply<Ok>& reply);
  void handle(node_control::Join request, const Reply<Ok>& reply);
  void handle(node_control::ReadNodes request, const Reply<node_control::Nodes>& reply);
  void handle(const node_control::Drain& request, const Reply<node_control::Drained>& reply);
  void handle(const node_control::Forget& request, const Reply<node_control::Forgotten>& reply);

  void on_down(caf::actor_id /*id*/) {}
  void on_exit_request();

  void serve(const std::string& peer, const caf::message& request, Answer answer);
  void on_peer_gone(const std::string& peer);
  RecordWriter& writer() { return owner_.writer(); }
  TaskSet& tasks() { return tasks_; }

 private:
  Result<void> check_open() const;
  Task<Result<void>> enter_cluster(std::optional<NodeRecord> self);
  Task<Result<node_control::Forgotten>> forget(std::string name);
  Task<> shut_down();

  Self self_;
  // These outlive the inbox, since their last callbacks come when they end.
  Arguments arguments_;
  Inbox inbox_;
  NodeContext node_;
  Owner owner_{node_};
  PeerHealth peer_health_;
  Router router_{node_, arguments_.local.context, peer_health_, owner_.sessions()};
  Moves moves_{node_, owner_};

  bool shutting_down_ = false;
  std::vector<Reply<Ok>> shutdown_replies_;
  TaskSet tasks_;
};

}  // namespace hutch::cluster
