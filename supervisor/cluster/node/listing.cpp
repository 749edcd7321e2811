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

/// Asks the nodes that are draining, and only then the others, so that a sandbox on the move is
/// seen at one end or the other.
class ClusterListing : public std::enable_shared_from_this<ClusterListing> {
 public:
  ClusterListing(NodeContext& node, PeerHealth& peer_health, Done<Listed> done)
      : node_(node), peer_health_(peer_health), done_(std::move(done)) {}

  void begin_round(bool draining) {
    draining_ = draining;
    outstanding_ = 1;
    for (const auto& node : *nodes_) {
      if (node.draining == draining) {
        ++outstanding_;
        const bool may_answer = node.alive && !peer_health_.is_suspect(node.record.id);
        may_answer ? ask(node.record.id) : read_page(node.record.id, {});
      }
    }
    end_one();
  }

 private:
  void ask(const std::string& node) {
    peer_health_.ask(node, {Topic::list}, [self = shared_from_this(), node](const auto& reply) {
      const auto* listed = reply ? peek<Listed>(*reply) : nullptr;
      if (listed == nullptr) {
        return self->read_page(node, {});
      }
      self->listed_.insert(self->listed_.end(), listed->begin(), listed->end());
      self->end_one();
    });
  }

  void read_page(const std::string& node, std::string after) {
    node_.directory.list({node, std::move(after)},
                         node_.inbox.expect<SessionPage>(
                             [self = shared_from_this(), node](const Result<SessionPage>& page) {
                               self->on_page(node, page);
                             }));
  }

  void on_page(const std::string& node, const Result<SessionPage>& page) {
    if (!page) {
      failure_ = page.error();
      return end_one();
    }
    for (const auto& entry : page->sessions) {
      if (is_built(entry.record)) {
        listed_.push_back(with_owner(stored_info(entry.record), entry));
        listed_.back().status = Status::error;
      }
    }
    page->next.empty() ? end_one() : read_page(node, page->next);
  }

  void end_one() {
    if (--outstanding_ > 0) {
      return;
    }
    if (failure_) {
      return done_(Failure{*failure_});
    }
    draining_ ? begin_round(false) : done_(merge(std::move(listed_)));
  }

  NodeContext& node_;
  PeerHealth& peer_health_;
  Done<Listed> done_;
  NodeTable nodes_ = node_.directory.nodes();
  bool draining_ = false;
  std::size_t outstanding_ = 0;
  Listed listed_;
  std::optional<Error> failure_;
};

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

void list_cluster(NodeContext& node, PeerHealth& peer_health, Done<Listed> done) {
  std::make_shared<ClusterListing>(node, peer_health, std::move(done))->begin_round(true);
}

}  // namespace hutch::cluster
