#include <hutch/storage/checkpoint_store.hpp>
#include <hutch/supervisor/cluster/node/custodian.hpp>
#include <hutch/supervisor/cluster/node/envelope.hpp>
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

Result<HoldingPtr> or_moved(const HoldingPtr& holding) {
  return holding ? Result<HoldingPtr>{holding} : Failure{moved_away()};
}

}  // namespace

// Acquiring

void Custodian::acquire(Wanted wanted, Done<HoldingPtr> done) {
  const auto session = wanted.session;
  const auto known = [this, uid = wanted.uid, session] {
    return uid.empty() ? estate_.holdings.with_session(session) : estate_.holdings.with_uid(uid);
  };
  if (auto holding = known()) {
    return done(std::move(holding));
  }
  if (estate_.turns.busy() >= max_openings) {
    return done(fail(Errc::resource_exhausted, "{} sessions are opening already", max_openings));
  }
  if (estate_.turns.waiting(session) >= max_opening_waiters) {
    return done(too_many_waiters());
  }
  estate_.turns.take(session, [this, known, wanted = std::move(wanted),
                               done = std::move(done)](const Turns::Leave& leave) {
    if (auto holding = known()) {
      return done(std::move(holding));
    }
    const Done<HoldingPtr> finish = [done, leave](Result<HoldingPtr> got) { done(std::move(got)); };
    estate_.parts.directory.find_session(
        wanted.session, estate_.within_term<Found>([this, wanted, finish](Result<Found> found) {
          found ? act(wanted, std::move(*found), finish) : finish(Failure{found.error()});
        }));
  });
}

void Custodian::act(const Wanted& wanted, Found entry, const Done<HoldingPtr>& done) {
  const auto verdict = judge(wanted, entry, estate_.parts.id, *estate_.parts.directory.nodes());
  if (verdict == Verdict::refer) {
    return done(Failure{moved_away()});
  }
  if (verdict == Verdict::keep) {
    return done(estate_.holdings.learn(wanted.session, std::move(entry)));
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
void Custodian::consider_takeover(const SessionEntry& entry, const Done<HoldingPtr>& done) {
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
void Custodian::take_over_if_forgotten(const SessionEntry& entry, const Done<HoldingPtr>& done) {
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
  estate_.parts.directory.read_nodes(estate_.within_term<NodeTable>(read));
}

void Custodian::take_over_if_able(const SessionEntry& entry, bool forgotten,
                                  const Done<HoldingPtr>& done) {
  const auto arrived = check_readable(entry)
                           .and_then([&] { return forgotten ? Result<void>{} : check_patience(); })
                           .and_then([&] { return reserve_room(done); });
  arrived ? take_over(entry, *arrived) : done(Failure{arrived.error()});
}

Result<void> Custodian::check_patience() const {
  if (boot_time() < estate_.standing.patient_until) {
    return Failure{owner_may_return()};
  }
  return {};
}

// The session counts against the node's capacity until the function that this returns is called.
Result<Done<HoldingPtr>> Custodian::reserve_room(Done<HoldingPtr> done) {
  HUTCH_TRY(estate_.check_serving());
  HUTCH_TRY(check_takes_another(*estate_.parts.directory.nodes(), estate_.parts.id,
                                estate_.holdings.owned().size() + arriving_));
  ++arriving_;
  return [this, done = std::move(done)](Result<HoldingPtr> holding) {
    --arriving_;
    done(std::move(holding));
  };
}

void Custodian::claim(const Wanted& wanted, const Done<HoldingPtr>& done) {
  if (auto valid = validate(*wanted.create); !valid) {
    return done(Failure{std::move(valid.error())});
  }
  scribe_.claim({.id = wanted.session,
                 .uid = make_uid(),
                 .options = *wanted.create,
                 .created_at = Time::clock::now(),
                 .epoch = 1},
                [done](const Result<HoldingPtr>& claimed) { done(claimed.and_then(or_moved)); });
}

// An old etcd's deposed leader revokes good leases when its stalled disk recovers. Their nodes
// serve on until they next renew, so an owner that is still serving gets a moment to say so.
void Custodian::take_over(const SessionEntry& entry, const Done<HoldingPtr>& done) {
  auto& parts = estate_.parts;
  const auto nodes = parts.directory.nodes();
  const auto* owner = find_node(*nodes, entry.node);
  if (owner == nullptr) {
    return take_over_from_silent(entry, done);
  }
  // Whichever of the answer and the alarm comes first counts.
  const auto alarm = std::make_shared<Alarm>();
  const auto probed = parts.inbox.expect<caf::message>(
      [this, entry, done, alarm](const Result<caf::message>& serves) {
        *alarm = {};
        serves ? done(Failure{moved_away()}) : take_over_from_silent(entry, done);
      });
  *alarm = parts.inbox.after(time_to_object,
                             [probed] { probed(fail(Errc::timeout, "The owner is silent")); });
  parts.peers.ask({entry.node, owner->record.address}, {}, seal({Topic::probe}), probed);
}

// A move that failed may have left a copy here, which must not pass for the session's files.
void Custodian::take_over_from_silent(const SessionEntry& entry, const Done<HoldingPtr>& done) {
  auto& parts = estate_.parts;
  const auto taken = [this, entry, done](Result<Swap> swap) {
    if (swap && swap->applied) {
      estate_.parts.services.log(LogLevel::warning, "Taken over from the node " + entry.node,
                                 entry.record.id);
    }
    done(std::move(swap).and_then([&](Swap outcome) {
      const auto holding = estate_.holdings.learn(entry.record.id, std::move(outcome.current));
      return or_moved(holding && holding->uid() == entry.record.uid ? holding : nullptr);
    }));
  };
  const auto cleared = [this, &parts, entry, taken](const Result<void>& given_up) {
    if (!given_up && given_up.error().code != Errc::not_found) {
      return taken(Failure{given_up.error()});
    }
    parts.directory.take_over(entry, parts.id, estate_.within_term<Swap>(taken));
  };
  custody_.give_up(entry.record.uid, parts.inbox.expect<void>(cleared));
}

void Custodian::recheck(const std::string& session, std::function<void(HoldingPtr)> then) {
  const auto answered = [this, session, then = std::move(then)](Result<Found> found) {
    if (found) {
      return then(estate_.holdings.learn(session, std::move(*found)));
    }
    postponed_.emplace_back([this, session, then] { recheck(session, then); });
    if (!retry_.is_set()) {
      retry_ = estate_.parts.inbox.after(recheck_delay, [this] {
        for (const auto& again : std::exchange(postponed_, {})) {
          again();
        }
      });
    }
  };
  estate_.parts.directory.find_session(session, estate_.within_term<Found>(answered));
}

// Loading

// The supervisor replaces an actor that has crashed when it is next asked for the session. One that
// has ended in a move or a destroy must stay so.
bool Custodian::is_loaded(const Holding& holding) {
  const auto& actor = holding.sandbox.actor;
  return actor && (holding.held || holding.entry.destroyed ||
                   !actor->getf(caf::abstract_actor::is_terminated_flag));
}

void Custodian::load(const HoldingPtr& holding, Done<void> done) {
  // The session callback may have stopped refusing it, and its handles need the true capabilities.
  const bool was_refused =
      is_stand_in(holding->sandbox.actor) && !holding->held && !holding->entry.destroyed;
  if (is_loaded(*holding) && !was_refused) {
    return done({});
  }
  if (holding->entry.destroyed) {
    estate_.holdings.drop(holding);
    return done(Failure{moved_away()});
  }
  if (holding->awaiting_load.size() >= max_opening_waiters) {
    return done(too_many_waiters());
  }
  holding->awaiting_load.push_back(std::move(done));
  if (holding->awaiting_load.size() > 1) {
    return;
  }
  const bool has_run_elsewhere = holding->epoch() > 1 || holding->entry.record.created;
  if (holding->is_abandoned()) {
    withdraw(holding);
  } else if (auto readable = check_readable(holding->entry); !holding->is_here && !readable) {
    end_load(holding, Failure{std::move(readable.error())});
  } else if (!holding->is_here && has_run_elsewhere) {
    find_checkpoint(holding->uid(), holding->epoch(), [this, holding](const auto& checkpoint) {
      checkpoint ? admit(holding, Arrival::taken_over, checkpoint->value_or(CheckpointInfo{}))
                 : end_load(holding, Failure{checkpoint.error()});
    });
  } else {
    admit(holding, Arrival::opened);
  }
}

// Built now, it would be empty, and pass for the fork that failed. Those who wait look again.
void Custodian::withdraw(const HoldingPtr& holding) {
  scribe_.erase(holding->uid(), [this, holding](const Result<void>& erased) {
    end_load(holding, Failure{erased ? moved_away() : erased.error()});
  });
}

void Custodian::find_checkpoint(const std::string& uid, std::uint64_t epoch,
                                Done<std::optional<CheckpointInfo>> done) {
  auto& services = estate_.parts.services;
  services.pool().post(
      [&services, uid, epoch, found = estate_.parts.inbox.expect(std::move(done))] {
        found(services.checkpoints().newest_for_takeover(uid, epoch));
      });
}

void Custodian::admit(const HoldingPtr& holding, Arrival arrival,
                      const CheckpointInfo& checkpoint) {
  if (holding->dropped) {
    return end_load(holding, Failure{moved_away()});
  }
  const auto admitted = [this, holding](Result<SandboxRef> sandbox) {
    if (sandbox || holding->is_here || !holding->entry.record.provider.empty()) {
      return end_load(holding, std::move(sandbox));
    }
    // The session callback has refused a new session, so its claim is withdrawn.
    scribe_.erase(holding->uid(), [this, holding, sandbox](const Result<void>& /*withdrawn*/) {
      end_load(holding, sandbox);
    });
  };
  Admission admission{
      .arrival = arrival, .checkpoint = checkpoint.name, .checkpoint_time = checkpoint.created_at};
  admission.luggage.record = holding->latest();
  custody_.admit(std::move(admission), estate_.parts.inbox.expect<SandboxRef>(admitted));
}

void Custodian::end_load(const HoldingPtr& holding, Result<SandboxRef> loaded) {
  if (holding->dropped && !holding->entry.destroyed) {
    loaded = Failure{moved_away()};
  }
  if (loaded) {
    holding->is_here = true;
    holding->sandbox = *loaded;
  }
  for (const auto& done : std::exchange(holding->awaiting_load, {})) {
    done(loaded.map([](const SandboxRef& /*sandbox*/) {}));
  }
}

}  // namespace hutch::cluster
