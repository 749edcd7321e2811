#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include <hutch/actors/inbox.hpp>
#include <hutch/actors/registrar.hpp>

namespace hutch::cluster {

class NodeState;

/// How other threads reach the node's actor: its peers', etcd's and its own sandboxes'.
class NodeHandle final : public Registrar {
 public:
  void open(std::shared_ptr<MailboxHandle> mailbox, NodeState& state);

  /// Drops the task unless the actor is there.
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

}  // namespace hutch::cluster
