#include <algorithm>

#include <hutch/supervisor/cluster/moves/departure.hpp>

namespace hutch::cluster {
namespace {

/// How long a sandbox's requests and commands get to finish before it is stopped.
constexpr Duration grace_time = std::chrono::seconds{10};

/// A sandbox's copied tree, in the shape that is packed.
struct LuggageTree : HeldCheckpoint {
  std::shared_ptr<ScratchDirectory> scratch;
};

}  // namespace

template <class T, class Step>
Done<T> Departure::then(Step step) {
  return plan_.context.inbox.expect<T>([self = shared_from_this(), step](Result<T> result) {
    result ? step(std::move(*result)) : self->back_out(std::move(result.error()));
  });
}

// The target is asked first, so that no sandbox is stopped for one that is down or full.
void Departure::start() {
  const auto answered = [this, self = shared_from_this()](const Result<std::string>& room) {
    if (!room) {
      return plan_.done({.obstacle = room.error(), .is_targets_fault = true});
    }
    plan_.ownership.in_turn(plan_.session, [this, self](std::function<void()> leave) {
      leave_ = std::move(leave);
      hold_requests();
    });
  };
  send_call(plan_.context, plan_.target, new_call(verb::check_room),
            plan_.context.inbox.expect<std::string>(answered));
}

void Departure::hold_requests() {
  const auto held = [this, self = shared_from_this(),
                     end = deadline_after(grace_time)](const Result<void>& quiet) {
    if (quiet) {
      return hold_sandbox(end);
    }
    outcome_.obstacle = quiet.error();
    const auto owned = plan_.ownership.owned();
    finish(std::find(owned.begin(), owned.end(), plan_.uid) != owned.end());
  };
  plan_.ownership.hold(plan_.uid, grace_time, plan_.context.inbox.expect<void>(held));
}

void Departure::hold_sandbox(Deadline grace) {
  const auto left = std::chrono::duration_cast<Duration>(grace - Deadline::clock::now());
  local_sessions_.hold(plan_.uid, std::max(left, Duration::zero()),
                       then<SessionTransfer>([this](SessionTransfer transfer) {
                         sandbox_held_ = true;
                         pack(std::move(transfer));
                       }));
}

void Departure::pack(SessionTransfer transfer) {
  offer_ = {.record = std::move(transfer.record), .overlay = std::move(transfer.overlay)};
  if (!transfer.tree) {
    return read_entry();
  }
  auto tree = std::make_shared<LuggageTree>();
  tree->directory = transfer.tree->path();
  tree->scratch = std::move(transfer.tree);
  plan_.parcels.pack(
      plan_.target.id, [tree = std::move(tree)] { return CheckpointBackend::Held{tree}; },
      then<Record>([this](Record label) {
        offer_.files = std::move(label);
        read_entry();
      }));
}

void Departure::read_entry() {
  plan_.context.directory.find_session(
      plan_.session, then<Found>([this](const Found& entry) {
        if (!entry || entry->node != plan_.context.id || entry->record.uid != plan_.uid ||
            entry->record.epoch != offer_.record.epoch) {
          return back_out({Errc::node_unavailable, "It changed hands while it was being packed"});
        }
        make_offer(*entry);
      }));
}

void Departure::make_offer(const SessionEntry& entry) {
  const NodeEntry self_entry = own_entry(plan_.context);
  offer_.source = peer_of(self_entry);
  offer_.incarnation = self_entry.incarnation;
  offer_.revision = entry.revision;
  const auto answered = [this, self = shared_from_this(), entry](const Result<std::string>& taken) {
    if (taken) {
      outcome_.moved = true;
      return settle();
    }
    outcome_ = {.obstacle = taken.error(), .is_targets_fault = true};
    withdraw_offer(entry);
  };
  send_call(plan_.context, plan_.target, to_call(offer_),
            plan_.context.inbox.expect<std::string>(answered));
}

// A target that has fallen silent may yet take the session, with files that are by then out of
// date. Once the entry has a new revision, it cannot.
void Departure::withdraw_offer(const SessionEntry& entry) {
  const auto answered = [this, self = shared_from_this(), entry](const Result<Swap>& swap) {
    if (swap) {
      return settle();
    }
    retry_ = retry_soon(plan_.context.inbox, [this, self, entry] { withdraw_offer(entry); });
  };
  plan_.context.directory.update(entry, entry.record, plan_.context.inbox.expect<Swap>(answered));
}

void Departure::back_out(Error reason) {
  outcome_.obstacle = std::move(reason);
  settle();
}

void Departure::settle() {
  if (offer_.files) {
    plan_.parcels.close(*offer_.files);
  }
  plan_.ownership.settle(plan_.session,
                         [this, self = shared_from_this()](const Result<bool>& owned) {
                           clear_up(owned.value_or(true) && !outcome_.moved);
                         });
}

void Departure::clear_up(bool is_here) {
  if (!sandbox_held_) {
    return finish(is_here);
  }
  const auto cleared = plan_.context.inbox.expect<void>([this, self = shared_from_this(),
                                                         is_here](const Result<void>& done) {
    if (!done && done.error().code != Errc::not_found) {
      plan_.context.services.log(
          LogLevel::error, "Cannot clear up after a move: " + done.error().message, plan_.session);
    }
    finish(is_here);
  });
  if (is_here) {
    local_sessions_.resume(plan_.uid, cleared);
  } else if (outcome_.moved) {
    local_sessions_.release(plan_.uid, cleared);
  } else {
    // Without the target's word it may have been a takeover, which brought no files.
    local_sessions_.give_up(plan_.uid, cleared);
  }
}

void Departure::finish(bool is_here) {
  if (!is_here) {
    outcome_.obstacle.reset();
  }
  std::exchange(leave_, {})();
  plan_.done(std::move(outcome_));
}

}  // namespace hutch::cluster
