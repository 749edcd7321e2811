#include <array>

#include <hutch/actors/session.hpp>
#include <hutch/supervisor/cluster/node/listing.hpp>

namespace hutch::cluster {
namespace {

SandboxInfo with_owner(SandboxInfo info, const SessionEntry& entry) {
  info.node = entry.node;
  info.epoch = entry.record.epoch;
  return info;
}

// Until its session callback has returned, a session is no more than a claim.
bool is_built(const SessionRecord& record) {
  return !record.provider.empty();
}

Listed own_of(const OwnedSessions& sessions, Listed local) {
  Listed own;
  for (auto& info : local) {
    if (const auto owned = sessions.with_uid(info.uid)) {
      own.push_back(with_owner(std::move(info), owned->entry));
    }
  }
  for (const auto& [session, owned] : sessions.owned()) {
    if (!owned->is_here && !owned->is_abandoned() && is_built(owned->entry.record)) {
      own.push_back(with_owner(stored_info(owned->entry.record), owned->entry));
    }
  }
  return own;
}

Task<Result<Listed>> list_node(NodeContext& node, PeerHealth& peer_health, NodeEntry owner) {
  if (owner.alive && !peer_health.is_suspect(owner.record.id)) {
    Later<Result<caf::message>> asked;
    peer_health.ask(owner.record.id, {Topic::list}, asked.setter());
    const auto reply = co_await asked;
    if (const auto* own = reply ? peek<Listed>(*reply) : nullptr) {
      co_return *own;
    }
  }
  Listed listed;
  SessionQuery query{.node = owner.record.id};
  do {
    HUTCH_AWAIT_LET(page, node.ask_etcd<SessionPage>(&Directory::list, query));
    for (const auto& entry : page.sessions) {
      if (is_built(entry.record)) {
        listed.push_back(with_owner(stored_info(entry.record), entry));
        listed.back().status = Status::error;
      }
    }
    query.after = std::move(page.next);
  } while (!query.after.empty());
  co_return listed;
}

}  // namespace

void list_own(OwnerContext& context, Done<Listed> done) {
  auto& node = context.node;
  const auto listed = [&context, done = std::move(done)](Result<caf::message> reply) {
    done(std::move(reply).map([&](caf::message local) {
      return own_of(context.sessions, std::move(local.get_mutable_as<Listed>(0)));
    }));
  };
  ask_actor(node.system, caf::actor_cast<caf::strong_actor_ptr>(node.local), pack(request::List{}),
            node.inbox.expect<caf::message>(listed));
}

// The draining nodes are asked before the others, so that a sandbox on the move is seen at one end
// or the other.
Task<Result<Listed>> list_cluster(NodeContext& node, PeerHealth& peer_health) {
  static constexpr std::array rounds{true, false};
  const auto nodes = node.directory.nodes();
  Listed all;
  for (const bool draining : rounds) {
    std::vector<Task<Result<Listed>>> listings;
    for (const auto& owner : *nodes) {
      if (owner.draining == draining) {
        listings.push_back(list_node(node, peer_health, owner));
      }
    }
    for (auto& listing : listings) {
      HUTCH_AWAIT_LET(listed, std::move(listing));
      all.insert(all.end(), listed.begin(), listed.end());
    }
  }
  co_return merge(std::move(all));
}

}  // namespace hutch::cluster
