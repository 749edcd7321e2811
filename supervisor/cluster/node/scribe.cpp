#include <hutch/supervisor/cluster/node/scribe.hpp>
#include <hutch/supervisor/store/session_record.hpp>

namespace hutch::cluster {
namespace {

constexpr Duration retry_delay = std::chrono::milliseconds{500};

bool needs_writing(const Holding& holding) {
  return (holding.unwritten || holding.in_doubt || holding.entry.needs_encrypting) &&
         !holding.held && !holding.dropped && !holding.entry.destroyed;
}

// Once etcd says that a session has files, no record that was made before then may take that back.
SessionRecord record_to_write(const Holding& holding) {
  auto record = holding.latest();
  record.created = record.created || holding.entry.record.created;
  return record;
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
    claim(record, [this, record, done, leave](const Result<HoldingPtr>& claimed) {
      if (!claimed) {
        return done(Failure{claimed.error()});
      }
      if (!*claimed) {
        return on_offspring_refused(record, done);
      }
      (*claimed)->is_here = true;
      done({});
    });
  });
}

// What is in the way may be the claim of an earlier attempt.
void Scribe::on_offspring_refused(const SessionRecord& record, const Done<void>& done) {
  const auto other = estate_.holdings.with_session(record.id);
  if (!other || !other->is_abandoned()) {
    return done(fail(Errc::already_exists, "The session '{}' exists already", record.id));
  }
  erase(other->uid(), [this, record, done](const Result<void>& erased) {
    erased ? claim_offspring(record, done) : done(erased);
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
    if (swap) {
      estate_.holdings.learn(holding->session(), std::move(swap->current));
    }
    end_write(holding, swap.has_value());
  };
  estate_.parts.directory.update(holding->entry, record_to_write(*holding),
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

// A session that is arriving in a move has no holding yet. The hand-over writes its record.
void Scribe::note_files(const std::string& uid, std::uint64_t epoch, const Done<void>& done) {
  const auto holding = estate_.holdings.with_uid(uid);
  if (!holding || holding->epoch() != epoch || holding->entry.record.created ||
      holding->entry.destroyed) {
    return done({});
  }
  const auto written = [this, holding, done](Result<Swap> swap) {
    if (!swap) {
      return done(Failure{std::move(swap.error())});
    }
    if (!holding->dropped && !holding->entry.destroyed) {
      estate_.holdings.learn(holding->session(), std::move(swap->current));
    }
    note_files(holding->uid(), holding->epoch(), done);
  };
  auto record = holding->latest();
  record.created = true;
  estate_.parts.directory.update(holding->entry, std::move(record),
                                 estate_.within_term<Swap>(written));
}

void Scribe::erase(const std::string& uid, const Done<void>& done) {
  const auto holding = estate_.holdings.with_uid(uid);
  if (!holding) {
    return check_erased(uid, done);
  }
  if (holding->entry.destroyed) {
    return done({});
  }
  const auto erased = [this, holding, seen = holding->entry.revision, done](Result<Swap> swap) {
    if (swap && !holding->dropped && !holding->entry.destroyed) {
      estate_.holdings.learn(holding->session(),
                             swap->applied ? std::nullopt : std::move(swap->current));
    }
    --holding->erasures;
    if (swap || holding->entry.destroyed) {
      return erase(holding->uid(), done);
    }
    // A refusal leaves no doubt. Any other failure does, until a write is answered.
    if (swap.error().code != Errc::resource_exhausted) {
      holding->in_doubt = seen;
      write(holding);
    }
    done(Failure{std::move(swap.error())});
  };
  ++holding->erasures;
  estate_.parts.directory.erase(holding->entry, estate_.within_term<Swap>(erased));
}

// The files of a sandbox that lives on elsewhere are to be kept, so its destroy must fail here.
void Scribe::check_erased(const std::string& uid, Done<void> done) {
  const auto checked = [done = std::move(done)](const Result<Found>& found) {
    done(found.and_then([](const Found& entry) {
      return !entry || entry->destroyed ? Result<void>{} : not_owned();
    }));
  };
  estate_.parts.directory.find_uid(uid, estate_.parts.inbox.expect<Found>(checked));
}

}  // namespace hutch::cluster
