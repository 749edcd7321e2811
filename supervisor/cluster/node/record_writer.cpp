#include <hutch/supervisor/cluster/node/record_writer.hpp>
#include <hutch/supervisor/store/session_record.hpp>

namespace hutch::cluster {
namespace {

constexpr Duration retry_delay = std::chrono::milliseconds{500};

bool needs_writing(const OwnedSession& owned) {
  return (owned.unwritten || owned.in_doubt || owned.entry.needs_encrypting) && !owned.held &&
         !owned.dropped && !owned.entry.destroyed;
}

// Once etcd says that a session has files, no record that was made before then may take that back.
SessionRecord record_to_write(const OwnedSession& owned) {
  auto record = owned.latest();
  record.created = record.created || owned.entry.record.created;
  return record;
}

Failure not_owned() {
  return fail(Errc::node_unavailable, "The sandbox is no longer this node's; try again");
}

}  // namespace

void RecordWriter::claim(const SessionRecord& record, Done<OwnedSessionPtr> done) {
  const auto claimed = [this, session = record.id, uid = record.uid,
                        done = std::move(done)](Result<Swap> swap) {
    done(std::move(swap).map([&](Swap outcome) {
      const auto owned = context_.sessions.learn(session, std::move(outcome.current));
      return owned && owned->uid() == uid ? owned : nullptr;
    }));
  };
  context_.node.directory.claim(context_.node.id, record, context_.within_term<Swap>(claimed));
}

void RecordWriter::claim_offspring(const SessionRecord& record, Done<void> done) {
  context_.turns.take(record.id, [this, record, done = std::move(done)](const Turns::Leave& leave) {
    if (auto serving = context_.check_serving(); !serving) {
      return done(std::move(serving));
    }
    claim(record, [this, record, done, leave](const Result<OwnedSessionPtr>& claimed) {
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
void RecordWriter::on_offspring_refused(const SessionRecord& record, const Done<void>& done) {
  const auto other = context_.sessions.with_session(record.id);
  if (!other || !other->is_abandoned()) {
    return done(fail(Errc::already_exists, "The session '{}' exists already", record.id));
  }
  erase(other->uid(), [this, record, done](const Result<void>& erased) {
    erased ? claim_offspring(record, done) : done(erased);
  });
}

void RecordWriter::on_recorded(const SessionRecord& record) {
  const auto owned = context_.sessions.with_uid(record.uid);
  if (!owned || owned->epoch() != record.epoch) {
    return;
  }
  owned->is_here = true;
  if (owned->unwritten ||
      storage::encode_session(record) != storage::encode_session(owned->entry.record)) {
    owned->unwritten = std::make_shared<const SessionRecord>(record);
    write(owned);
  }
}

void RecordWriter::write(const OwnedSessionPtr& owned) {
  if (needs_writing(*owned) && !std::exchange(owned->writing, true)) {
    ++writes_;
    context_.turns.take(owned->session(),
                        [this, owned](const Turns::Leave& leave) { update(owned, leave); });
  }
}

void RecordWriter::update(const OwnedSessionPtr& owned, const Turns::Leave& leave) {
  if (!needs_writing(*owned)) {
    return end_write(owned, true);
  }
  const auto updated = [this, owned, record = owned->unwritten, leave](Result<Swap> swap) {
    if (swap && swap->applied && owned->unwritten == record) {
      owned->unwritten = nullptr;
    }
    if (swap) {
      context_.sessions.learn(owned->session(), std::move(swap->current));
    }
    end_write(owned, swap.has_value());
  };
  context_.node.directory.update(owned->entry, record_to_write(*owned),
                                 context_.within_term<Swap>(updated));
}

void RecordWriter::end_write(const OwnedSessionPtr& owned, bool answered) {
  --writes_;
  if (answered) {
    owned->writing = false;
    return write(owned);
  }
  postponed_.push_back(owned);
  if (!retry_.is_set()) {
    retry_ = context_.node.inbox.after(retry_delay, [this] {
      for (const auto& postponed : std::exchange(postponed_, {})) {
        postponed->writing = false;
        write(postponed);
      }
    });
  }
}

// A session that is arriving in a move has no holding yet. The hand-over writes its record.
void RecordWriter::note_files(const std::string& uid, std::uint64_t epoch, const Done<void>& done) {
  const auto owned = context_.sessions.with_uid(uid);
  if (!owned || owned->epoch() != epoch || owned->entry.record.created || owned->entry.destroyed) {
    return done({});
  }
  const auto written = [this, owned, done](Result<Swap> swap) {
    if (!swap) {
      return done(Failure{std::move(swap.error())});
    }
    if (!owned->dropped && !owned->entry.destroyed) {
      context_.sessions.learn(owned->session(), std::move(swap->current));
    }
    note_files(owned->uid(), owned->epoch(), done);
  };
  auto record = owned->latest();
  record.created = true;
  context_.node.directory.update(owned->entry, std::move(record),
                                 context_.within_term<Swap>(written));
}

void RecordWriter::erase(const std::string& uid, const Done<void>& done) {
  const auto owned = context_.sessions.with_uid(uid);
  if (!owned) {
    return check_erased(uid, done);
  }
  if (owned->entry.destroyed) {
    return done({});
  }
  const auto erased = [this, owned, seen = owned->entry.revision, done](Result<Swap> swap) {
    if (swap && !owned->dropped && !owned->entry.destroyed) {
      context_.sessions.learn(owned->session(),
                              swap->applied ? std::nullopt : std::move(swap->current));
    }
    --owned->erasures;
    if (swap || owned->entry.destroyed) {
      return erase(owned->uid(), done);
    }
    // A refusal leaves no doubt. Any other failure does, until a write is answered.
    if (swap.error().code != Errc::resource_exhausted) {
      owned->in_doubt = seen;
      write(owned);
    }
    done(Failure{std::move(swap.error())});
  };
  ++owned->erasures;
  context_.node.directory.erase(owned->entry, context_.within_term<Swap>(erased));
}

// The files of a sandbox that lives on elsewhere are to be kept, so its destroy must fail here.
void RecordWriter::check_erased(const std::string& uid, Done<void> done) {
  const auto checked = [done = std::move(done)](const Result<Found>& found) {
    done(found.and_then([](const Found& entry) {
      return !entry || entry->destroyed ? Result<void>{} : not_owned();
    }));
  };
  context_.node.directory.find_uid(uid, context_.node.inbox.expect<Found>(checked));
}

}  // namespace hutch::cluster
