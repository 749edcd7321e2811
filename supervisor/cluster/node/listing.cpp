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

Listed own_of(const Holdings& holdings, Listed local) {
  Listed own;
  for (auto& info : local) {
    if (const auto holding = holdings.with_uid(info.uid)) {
      own.push_back(with_owner(std::move(info), holding->entry));
    }
  }
  for (const auto& [session, holding] : holdings.owned()) {
    if (!holding->is_here && !holding->is_abandoned() && is_built(holding->entry.record)) {
      own.push_back(with_owner(stored_info(holding->entry.record), holding->entry));
    }
  }
  return own;
}

/// Asks the nodes that are draining, and only then the others, so that a sandbox on the move is
/// seen at one end or the other.
class Census : public std::enable_shared_from_this<Census> {
 public:
  Census(Parts& parts, Neighbours& neighbours, Done<Listed> done)
      : parts_(parts), neighbours_(neighbours), done_(std::move(done)) {}

  void begin_round(bool draining) {
    draining_ = draining;
    outstanding_ = 1;
    for (const auto& node : *nodes_) {
      if (node.draining == draining) {
        ++outstanding_;
        const bool may_answer = node.alive && !neighbours_.is_suspect(node.record.id);
        may_answer ? ask(node.record.id) : read_page(node.record.id, {});
      }
    }
    end_one();
  }

 private:
  void ask(const std::string& node) {
    neighbours_.ask(node, {Topic::list}, [self = shared_from_this(), node](const auto& reply) {
      const auto* listed = reply ? peek<Listed>(*reply) : nullptr;
      if (listed == nullptr) {
        return self->read_page(node, {});
      }
      self->listed_.insert(self->listed_.end(), listed->begin(), listed->end());
      self->end_one();
    });
  }

  void read_page(const std::string& node, std::string after) {
    parts_.directory.list({node, std::move(after)},
                          parts_.inbox.expect<SessionPage>(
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

  Parts& parts_;
  Neighbours& neighbours_;
  Done<Listed> done_;
  NodeTable nodes_ = parts_.directory.nodes();
  bool draining_ = false;
  std::size_t outstanding_ = 0;
  Listed listed_;
  std::optional<Error> failure_;
};

}  // namespace

void list_own(Estate& estate, Done<Listed> done) {
  auto& parts = estate.parts;
  const auto listed = [&estate, done = std::move(done)](Result<caf::message> reply) {
    done(std::move(reply).map([&](caf::message local) {
      return own_of(estate.holdings, std::move(local.get_mutable_as<Listed>(0)));
    }));
  };
  ask_actor(parts.system, caf::actor_cast<caf::strong_actor_ptr>(parts.local),
            pack(request::List{}), parts.inbox.expect<caf::message>(listed));
}

void list_cluster(Parts& parts, Neighbours& neighbours, Done<Listed> done) {
  std::make_shared<Census>(parts, neighbours, std::move(done))->begin_round(true);
}

}  // namespace hutch::cluster
