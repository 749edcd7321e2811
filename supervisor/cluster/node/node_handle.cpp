#include <hutch/supervisor/cluster/node/node_handle.hpp>
#include <hutch/supervisor/cluster/node/node_state.hpp>

namespace hutch::cluster {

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
    node.writer().claim_offspring(record, done);
  });
}

void NodeHandle::on_recorded(const SessionRecord& record) {
  post([record](NodeState& node) { node.writer().on_recorded(record); });
}

void NodeHandle::note_files(const SessionRecord& record, Done<void> done) {
  post([uid = record.uid, epoch = record.epoch, done = std::move(done)](NodeState& node) {
    node.writer().note_files(uid, epoch, done);
  });
}

void NodeHandle::erase(const SessionRecord& record, Done<void> done) {
  post([uid = record.uid, done = std::move(done)](NodeState& node) {
    node.writer().erase(uid, done);
  });
}

}  // namespace hutch::cluster
