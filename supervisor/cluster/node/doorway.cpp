#include <hutch/supervisor/cluster/node/doorway.hpp>
#include <hutch/supervisor/cluster/node/node_state.hpp>

namespace hutch::cluster {

void Doorway::open(std::shared_ptr<Slot> slot, NodeState& state) {
  const std::scoped_lock lock{mutex_};
  slot_ = std::move(slot);
  state_ = &state;
}

void Doorway::post(std::function<void(NodeState&)> task) {
  std::unique_lock lock{mutex_};
  const auto slot = slot_;
  auto* state = state_;
  lock.unlock();
  if (slot) {
    slot->post([state, task = std::move(task)] { task(*state); });
  }
}

void Doorway::claim(const SessionRecord& record, Done<void> done) {
  post([record, done = std::move(done)](NodeState& node) {
    node.scribe().claim_offspring(record, done);
  });
}

void Doorway::on_recorded(const SessionRecord& record) {
  post([record](NodeState& node) { node.scribe().on_recorded(record); });
}

void Doorway::note_files(const SessionRecord& record, Done<void> done) {
  post([uid = record.uid, epoch = record.epoch, done = std::move(done)](NodeState& node) {
    node.scribe().note_files(uid, epoch, done);
  });
}

void Doorway::erase(const SessionRecord& record, Done<void> done) {
  post([uid = record.uid, done = std::move(done)](NodeState& node) {
    node.scribe().erase(uid, done);
  });
}

}  // namespace hutch::cluster
