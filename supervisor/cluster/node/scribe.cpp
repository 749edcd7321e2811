#include <hutch/messages/protocol/reply.hpp>
#include <hutch/supervisor/cluster/node/scribe.hpp>
#include <hutch/supervisor/store/session_record.hpp>

namespace hutch::cluster {
namespace {

constexpr Duration retry_delay = std::chrono::milliseconds{500};

bool needs_writing(const Holding& holding) {
  return holding.unwritten && !holding.held && !holding.dropped && !holding.entry.destroyed;
}

bool is_erased(const Holding& holding, const Swap& swap) {
  return !swap.current || swap.current->record.uid != holding.uid();
}

Failure not_owned() {
  return fail(Errc::node_unavailable, "The sandbox is no longer this node's; try again");
}

}  // namespace

void Scribe::claim(const SessionRecord& record, Done<HoldingPtr> done) {
  const auto claimed = [this, session = record.id, uid = record.uid,
                        done = std::move(done)](Result<Swap> swap) {
    done(std::move(swap).map([&](Swap outcome) {
      const auto holding = estate_.holdings.learn(session, std::move(outcome.current));
      return holding && holding->uid() == uid ? holding : nullptr;
    }));
  };
  estate_.parts.directory.claim(estate_.parts.id, record, estate_.within_term<Swap>(claimed));
}

void Scribe::claim_offspring(const SessionRecord& record, Done<void> done) {
  estate_.turns.take(record.id, [this, record, done = std::move(done)](const Turns::Leave& leave) {
    if (auto serving = estate_.check_serving(); !serving) {
      return done(std::move(serving));
    }
    claim(record, [session = record.id, done, leave](const Result<HoldingPtr>& claimed) {
      done(claimed.and_then([&](const HoldingPtr& holding) -> Result<void> {
        if (!holding) {
          return fail(Errc::already_exists, "The session '{}' exists already", session);
        }
        holding->is_here = true;
        return {};
      }));
    });
  });
}

void Scribe::on_recorded(const SessionRecord& record) {
  const auto holding = estate_.holdings.with_uid(record.uid);
  if (!holding || holding->epoch() != record.epoch) {
    return;
  }
  holding->is_here = true;
  if (holding->unwritten ||
      storage::encode_session(record) != storage::encode_session(holding->entry.record)) {
    holding->unwritten = std::make_shared<const SessionRecord>(record);
    write(holding);
  }
}

void Scribe::write(const HoldingPtr& holding) {
  if (needs_writing(*holding) && !std::exchange(holding->writing, true)) {
    ++writes_;
    estate_.turns.take(holding->session(),
                       [this, holding](const Turns::Leave& leave) { update(holding, leave); });
  }
}

void Scribe::update(const HoldingPtr& holding, const Turns::Leave& leave) {
  if (!needs_writing(*holding)) {
    return end_write(holding, true);
  }
  const auto updated = [this, holding, record = holding->unwritten, leave](Result<Swap> swap) {
    if (swap && swap->applied && holding->unwritten == record) {
      holding->unwritten = nullptr;
    }
    if (swap && holding->in_doubt) {
      end_doubt(holding, *swap);
    }
    if (swap) {
      estate_.holdings.learn(holding->session(), std::move(swap->current));
    }
    end_write(holding, swap.has_value());
  };
  estate_.parts.directory.update(holding->entry, *holding->unwritten,
                                 estate_.within_term<Swap>(updated));
}

void Scribe::end_write(const HoldingPtr& holding, bool answered) {
  --writes_;
  if (answered) {
    holding->writing = false;
    return write(holding);
  }
  postponed_.push_back(holding);
  if (!retry_.is_set()) {
    retry_ = estate_.parts.inbox.after(retry_delay, [this] {
      for (const auto& postponed : std::exchange(postponed_, {})) {
        postponed->writing = false;
        write(postponed);
      }
    });
  }
}

void Scribe::erase(const SessionRecord& record, Done<void> done) {
  const auto holding = estate_.holdings.with_uid(record.uid);
  if (!holding) {
    return check_erased(record.uid, std::move(done));
  }
  // A move has the session's turn, and may be waiting for this very sandbox.
  if (holding->held) {
    return erase_in_turn(holding, done, {});
  }
  estate_.turns.take(record.id, [this, holding, done = std::move(done)](const auto& leave) {
    erase_in_turn(holding, done, leave);
  });
}

void Scribe::erase_in_turn(const HoldingPtr& holding, const Done<void>& done,
                           const Turns::Leave& leave) {
  if (holding->entry.destroyed) {
    return done({});
  }
  if (holding->dropped) {
    return check_erased(holding->uid(), done);
  }
  const auto erased = [this, holding, done, leave](Result<Swap> swap) {
    if (!swap) {
      doubt(holding);
      return done(Failure{std::move(swap.error())});
    }
    if (swap->applied || is_erased(*holding, *swap)) {
      estate_.holdings.mark_destroyed(holding);
      return done({});
    }
    estate_.holdings.learn(holding->session(), std::move(swap->current));
    erase_in_turn(holding, done, leave);
  };
  estate_.parts.directory.erase(holding->entry, estate_.within_term<Swap>(erased));
}

// Once a later write has been answered, the erasure has either happened or never will.
void Scribe::doubt(const HoldingPtr& holding) {
  holding->in_doubt = true;
  if (!holding->unwritten) {
    holding->unwritten = std::make_shared<const SessionRecord>(holding->entry.record);
  }
  write(holding);
}

void Scribe::end_doubt(const HoldingPtr& holding, const Swap& swap) {
  holding->in_doubt = false;
  if (is_erased(*holding, swap)) {
    estate_.holdings.mark_destroyed(holding);
    tell(holding->sandbox.actor, request::Destroy{.force = true});
  }
}

// The files of a sandbox that lives on elsewhere are to be kept, so its destroy must fail here.
void Scribe::check_erased(const std::string& uid, Done<void> done) {
  using Found = std::optional<SessionEntry>;
  const auto checked = [done = std::move(done)](const Result<Found>& found) {
    done(found.and_then([](const Found& entry) {
      return !entry || entry->destroyed ? Result<void>{} : not_owned();
    }));
  };
  estate_.parts.directory.find_uid(uid, estate_.parts.inbox.expect<Found>(checked));
}

}  // namespace hutch::cluster
