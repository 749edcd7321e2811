#include <hutch/actors/registrar.hpp>
#include <hutch/supervisor/cluster/node/peer_health.hpp>
#include <hutch/supervisor/cluster/peers/peers.hpp>

namespace hutch::cluster {
namespace {

constexpr Duration probe_interval = std::chrono::milliseconds{500};

// The exceptions are about one session, and come from a node that serves.
bool casts_doubt(const Error& error) {
  return error.code == Errc::node_unavailable && error != moved_away() &&
         error != owner_may_return() && !is_waiting_for_node(error);
}

}  // namespace

void PeerHealth::ask(const std::string& node, Envelope envelope, Answer answer) {
  if (node == node_.id) {
    return serve_here_(std::move(envelope), std::move(answer));
  }
  const auto nodes = node_.directory.nodes();
  const auto* entry = find_node(*nodes, node);
  if (entry == nullptr) {
    return answer(fail(Errc::node_unavailable, "The node {} is not known here yet", node));
  }
  auto order = envelope.topic == Topic::forward ? envelope.uid : std::string{};
  const auto answered = [this, node, answer = std::move(answer)](Result<caf::message> reply) {
    note(node, reply);
    answer(std::move(reply));
  };
  node_.peers.ask({node, entry->record.address}, std::move(order), seal(std::move(envelope)),
                  node_.inbox.expect<caf::message>(answered));
}

bool PeerHealth::may_answer(const std::string& node) const {
  if (node == node_.id) {
    return !node.empty();
  }
  return is_alive(*node_.directory.nodes(), node) && !is_suspect(node);
}

bool PeerHealth::is_trusted(const std::string& node) const {
  const auto nodes = node_.directory.nodes();
  const auto* entry = find_node(*nodes, node);
  return may_answer(node) && (node == node_.id || (entry != nullptr && !entry->draining));
}

std::string PeerHealth::choose(const std::set<std::string>& excluded) {
  const auto nodes = node_.directory.nodes();
  std::vector<Candidate> candidates;
  for (const auto& node : *nodes) {
    const auto& [id, sessions] = std::tie(node.record.id, node.record.load.sessions);
    if (node.alive && !excluded.contains(id)) {
      auto& placements = placements_[id];
      if (placements.published != sessions) {
        placements = {sessions};
      }
      candidates.push_back({&node, sessions + placements.since, is_suspect(id)});
    }
  }
  const auto* chosen = place(candidates, node_.id);
  if (chosen == nullptr) {
    return {};
  }
  ++placements_[chosen->record.id].since;
  return chosen->record.id;
}

void PeerHealth::retract(const std::string& node) {
  if (auto& placements = placements_[node]; placements.since > 0) {
    --placements.since;
  }
}

void PeerHealth::note(const std::string& node, const Result<caf::message>& reply) {
  if (reply) {
    suspects_.erase(node);
  } else if (casts_doubt(reply.error())) {
    suspects_.insert(node);
    if (!next_probe_.is_set()) {
      next_probe_ = node_.inbox.after(probe_interval, [this] { probe(); });
    }
  }
}

// A probe that fails sets the alarm for the next.
void PeerHealth::probe() {
  const auto nodes = node_.directory.nodes();
  std::erase_if(suspects_, [&](const std::string& node) { return !is_alive(*nodes, node); });
  for (const auto& node : suspects_) {
    if (probed_.insert(node).second) {
      ask(node, {Topic::probe}, [this, node](const auto& /*reply*/) { probed_.erase(node); });
    }
  }
}

}  // namespace hutch::cluster
