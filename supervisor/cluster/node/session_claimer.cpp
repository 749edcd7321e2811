#include <hutch/storage/checkpoint_store.hpp>
#include <hutch/supervisor/cluster/node/envelope.hpp>
#include <hutch/supervisor/cluster/node/session_claimer.hpp>
#include <hutch/supervisor/cluster/peers/peers.hpp>
#include <hutch/supervisor/stand_in.hpp>
#include <hutch/supervisor/supervisor_state.hpp>

namespace hutch::cluster {
namespace {

constexpr Duration recheck_delay = std::chrono::milliseconds{250};
constexpr Duration time_to_object = std::chrono::milliseconds{500};

Failure too_many_waiters() {
  return fail(Errc::resource_exhausted, "{} callers wait for the session already",
              max_opening_waiters);
}

// A sandbox must not be built without its variables, since that would then be stored as the truth.
Result<void> check_readable(const SessionEntry& entry) {
  if (entry.unreadable_variables.empty()) {
    return {};
  }
  return Failure{unreadable_variables(entry.node)};
}

Result<OwnedSessionPtr> or_moved(const OwnedSessionPtr& owned) {
  return owned ? Result<OwnedSessionPtr>{owned} : Failure{moved_away()};
}

}  // namespace

// Acquiring

void SessionClaimer::acquire(Wanted wanted, Done<OwnedSessionPtr> done) {
  const auto session = wanted.session;
  const auto known = [this, uid = wanted.uid, session] {
    return uid.empty() ? context_.sessions.with_session(session) : context_.sessions.with_uid(uid);
  };
  if (auto owned = known()) {
    return done(std::move(owned));
  }
  if (context_.turns.busy() >= max_openings) {
    return done(fail(Errc::resource_exhausted, "{} sessions are opening already", max_openings));
  }
  if (context_.turns.waiting(session) >= max_opening_waiters) {
    return done(too_many_waiters());
  }
  context_.turns.take(session, [this, known, wanted = std::move(wanted),
                                done = std::move(done)](const Turns::Leave& leave) {
    if (auto owned = known()) {
      return done(std::move(owned));
    }
    const Done<OwnedSessionPtr> finish = [done, leave](Result<OwnedSessionPtr> got) {
      done(std::move(got));
    };
    context_.node.directory.find_session(
        wanted.session, context_.within_term<Found>([this, wanted, finish](Result<Found> found) {
          found ? act(wanted, std::move(*found), finish) : finish(Failure{found.error()});
        }));
  });
}

void SessionClaimer::act(const Wanted& wanted, Found entry, const Done<OwnedSessionPtr>& done) {
  const auto verdict = judge(wanted, entry, context_.node.id, *context_.node.directory.nodes());
  if (verdict == Verdict::refer) {
    return done(Failure{moved_away()});
  }
  if (verdict == Verdict::keep) {
    return done(context_.sessions.learn(wanted.session, std::move(entry)));
  }
  if (verdict == Verdict::claim) {
    const auto arrived = reserve_room(done);
    return arrived ? claim(wanted, *arrived) : done(Failure{arrived.error()});
  }
  if (!wanted.abandon && !is_due_for_destruction(entry->record)) {
    return consider_takeover(*entry, done);
  }
  // A session that is about to be destroyed needs neither room nor its variables.
  entry->unreadable_variables.clear();
  const auto allowed = check_patience();
  allowed ? take_over(*entry, done) : done(Failure{allowed.error()});
}

// A session goes on without its node if it has nothing to lose, or a checkpoint to start from.
void SessionClaimer::consider_takeover(const SessionEntry& entry,
                                       const Done<OwnedSessionPtr>& done) {
  if (!entry.record.created) {
    return take_over_if_able(entry, false, done);
  }
  // Epoch 0 only looks, and leaves no note of a takeover.
  find_checkpoint(entry.record.uid, 0, [this, entry, done](const auto& checkpoint) {
    if (!checkpoint) {
      return done(Failure{checkpoint.error()});
    }
    *checkpoint ? take_over_if_able(entry, false, done) : take_over_if_forgotten(entry, done);
  });
}

// The table that the watch keeps may not show a `forget` that has only just returned.
void SessionClaimer::take_over_if_forgotten(const SessionEntry& entry,
                                            const Done<OwnedSessionPtr>& done) {
  const auto read = [this, entry, done](const Result<NodeTable>& nodes) {
    if (!nodes) {
      return done(Failure{nodes.error()});
    }
    const auto* owner = find_node(**nodes, entry.node);
    if (owner == nullptr || owner->alive) {
      return done(Failure{moved_away()});
    }
    owner->forgotten ? take_over_if_able(entry, true, done)
                     : done(Failure{waits_for_node(entry.node)});
  };
  context_.node.directory.read_nodes(context_.within_term<NodeTable>(read));
}

void SessionClaimer::take_over_if_able(const SessionEntry& entry, bool forgotten,
                                       const Done<OwnedSessionPtr>& done) {
  const auto arrived = check_readable(entry)
                           .and_then([&] { return forgotten ? Result<void>{} : check_patience(); })
                           .and_then([&] { return reserve_room(done); });
  arrived ? take_over(entry, *arrived) : done(Failure{arrived.error()});
}

Result<void> SessionClaimer::check_patience() const {
  if (boot_time() < context_.lease.patient_until) {
    return Failure{owner_may_return()};
  }
  return {};
}

// The session counts against the node's capacity until the function that this returns is called.
Result<Done<OwnedSessionPtr>> SessionClaimer::reserve_room(Done<OwnedSessionPtr> done) {
  HUTCH_TRY(context_.check_serving());
  HUTCH_TRY(check_takes_another(*context_.node.directory.nodes(), context_.node.id,
                                context_.sessions.owned().size() + arriving_));
  ++arriving_;
  return [this, done = std::move(done)](Result<OwnedSessionPtr> owned) {
    --arriving_;
    done(std::move(owned));
  };
}

void SessionClaimer::claim(const Wanted& wanted, const Done<OwnedSessionPtr>& done) {
  if (auto valid = validate(*wanted.create); !valid) {
    return done(Failure{std::move(valid.error())});
  }
  writer_.claim(
      {.id = wanted.session,
       .uid = make_uid(),
       .options = *wanted.create,
       .created_at = Time::clock::now(),
       .epoch = 1},
      [done](const Result<OwnedSessionPtr>& claimed) { done(claimed.and_then(or_moved)); });
}

// An old etcd's deposed leader revokes good leases when its stalled disk recovers. Their nodes
// serve on until they next renew, so an owner that is still serving gets a moment to say so.
void SessionClaimer::take_over(const SessionEntry& entry, const Done<OwnedSessionPtr>& done) {
  auto& node = context_.node;
  const auto nodes = node.directory.nodes();
  const auto* owner = find_node(*nodes, entry.node);
  if (owner == nullptr) {
    return take_over_from_silent(entry, done);
  }
  // Whichever of the answer and the alarm comes first counts.
  const auto alarm = std::make_shared<Alarm>();
  const auto probed = node.inbox.expect<caf::message>(
      [this, entry, done, alarm](const Result<caf::message>& serves) {
        *alarm = {};
        serves ? done(Failure{moved_away()}) : take_over_from_silent(entry, done);
      });
  *alarm = node.inbox.after(time_to_object,
                            [probed] { probed(fail(Errc::timeout, "The owner is silent")); });
  node.peers.ask({entry.node, owner->record.address}, {}, seal({Topic::probe}), probed);
}

// A move that failed may have left a copy here, which must not pass for the session's files.
void SessionClaimer::take_over_from_silent(const SessionEntry& entry,
                                           const Done<OwnedSessionPtr>& done) {
  auto& node = context_.node;
  const auto taken = [this, entry, done](Result<Swap> swap) {
    if (swap && swap->applied) {
      context_.node.services.log(LogLevel::warning, "Taken over from the node " + entry.node,
                                 entry.record.id);
    }
    done(std::move(swap).and_then([&](Swap outcome) {
      const auto owned = context_.sessions.learn(entry.record.id, std::move(outcome.current));
      return or_moved(owned && owned->uid() == entry.record.uid ? owned : nullptr);
    }));
  };
  const auto cleared = [this, &node, entry, taken](const Result<void>& given_up) {
    if (!given_up && given_up.error().code != Errc::not_found) {
      return taken(Failure{given_up.error()});
    }
    node.directory.take_over(entry, node.id, context_.within_term<Swap>(taken));
  };
  local_sessions_.give_up(entry.record.uid, node.inbox.expect<void>(cleared));
}

void SessionClaimer::recheck(const std::string& session,
                             std::function<void(OwnedSessionPtr)> then) {
  const auto answered = [this, session, then = std::move(then)](Result<Found> found) {
    if (found) {
      return then(context_.sessions.learn(session, std::move(*found)));
    }
    postponed_.emplace_back([this, session, then] { recheck(session, then); });
    if (!retry_.is_set()) {
      retry_ = context_.node.inbox.after(recheck_delay, [this] {
        for (const auto& again : std::exchange(postponed_, {})) {
          again();
        }
      });
    }
  };
  context_.node.directory.find_session(session, context_.within_term<Found>(answered));
}

// Loading

// The supervisor replaces an actor that has crashed when it is next asked for the session. One that
// has ended in a move or a destroy must stay so.
bool SessionClaimer::is_loaded(const OwnedSession& owned) {
  const auto& actor = owned.sandbox.actor;
  return actor && (owned.held || owned.entry.destroyed ||
                   !actor->getf(caf::abstract_actor::is_terminated_flag));
}

void SessionClaimer::load(const OwnedSessionPtr& owned, Done<void> done) {
  // The session callback may have stopped refusing it, and its handles need the true capabilities.
  const bool was_refused =
      is_stand_in(owned->sandbox.actor) && !owned->held && !owned->entry.destroyed;
  if (is_loaded(*owned) && !was_refused) {
    return done({});
  }
  if (owned->entry.destroyed) {
    context_.sessions.drop(owned);
    return done(Failure{moved_away()});
  }
  if (owned->awaiting_load.size() >= max_opening_waiters) {
    return done(too_many_waiters());
  }
  owned->awaiting_load.push_back(std::move(done));
  if (owned->awaiting_load.size() > 1) {
    return;
  }
  const bool has_run_elsewhere = owned->epoch() > 1 || owned->entry.record.created;
  if (owned->is_abandoned()) {
    withdraw(owned);
  } else if (auto readable = check_readable(owned->entry); !owned->is_here && !readable) {
    end_load(owned, Failure{std::move(readable.error())});
  } else if (!owned->is_here && has_run_elsewhere) {
    find_checkpoint(owned->uid(), owned->epoch(), [this, owned](const auto& checkpoint) {
      checkpoint ? admit(owned, Arrival::taken_over, checkpoint->value_or(CheckpointInfo{}))
                 : end_load(owned, Failure{checkpoint.error()});
    });
  } else {
    admit(owned, Arrival::opened);
  }
}

// Built now, it would be empty, and pass for the fork that failed. Those who wait look again.
void SessionClaimer::withdraw(const OwnedSessionPtr& owned) {
  writer_.erase(owned->uid(), [this, owned](const Result<void>& erased) {
    end_load(owned, Failure{erased ? moved_away() : erased.error()});
  });
}

void SessionClaimer::find_checkpoint(const std::string& uid, std::uint64_t epoch,
                                     Done<std::optional<CheckpointInfo>> done) {
  auto& services = context_.node.services;
  services.pool().post(
      [&services, uid, epoch, found = context_.node.inbox.expect(std::move(done))] {
        found(services.checkpoints().newest_for_takeover(uid, epoch));
      });
}

void SessionClaimer::admit(const OwnedSessionPtr& owned, Arrival arrival,
                           const CheckpointInfo& checkpoint) {
  if (owned->dropped) {
    return end_load(owned, Failure{moved_away()});
  }
  const auto admitted = [this, owned](Result<SandboxRef> sandbox) {
    if (sandbox || owned->is_here || !owned->entry.record.provider.empty()) {
      return end_load(owned, std::move(sandbox));
    }
    // The session callback has refused a new session, so its claim is withdrawn.
    writer_.erase(owned->uid(), [this, owned, sandbox](const Result<void>& /*withdrawn*/) {
      end_load(owned, sandbox);
    });
  };
  Admission admission{
      .arrival = arrival, .checkpoint = checkpoint.name, .checkpoint_time = checkpoint.created_at};
  admission.transfer.record = owned->latest();
  local_sessions_.admit(std::move(admission), context_.node.inbox.expect<SandboxRef>(admitted));
}

void SessionClaimer::end_load(const OwnedSessionPtr& owned, Result<SandboxRef> loaded) {
  if (owned->dropped && !owned->entry.destroyed) {
    loaded = Failure{moved_away()};
  }
  if (loaded) {
    owned->is_here = true;
    owned->sandbox = *loaded;
  }
  for (const auto& done : std::exchange(owned->awaiting_load, {})) {
    done(loaded.map([](const SandboxRef& /*sandbox*/) {}));
  }
}

}  // namespace hutch::cluster
