#include <algorithm>

#include <hutch/actors/lifecycle/turnstile.hpp>

namespace hutch {
namespace {

Failure destroyed(Intent intent) {
  switch (intent) {
    case Intent::start:
      return fail(Errc::destroyed, "Cannot start a destroyed sandbox");
    case Intent::stop:
      return fail(Errc::destroyed, "Cannot stop a destroyed sandbox");
    default:
      return fail(Errc::destroyed,
                  "The sandbox was destroyed; open its session again for a new one");
  }
}

Error was_cancelled() {
  return {Errc::cancelled, "The request was cancelled"};
}

Done<void> as_connected(Done<StartOutcome> done) {
  return [done = std::move(done)](const Result<void>& result) {
    done(result.map([] { return StartOutcome::connected; }));
  };
}

}  // namespace

void Turnstile::admit(Turn turn) {
  if (lifecycle_.runner().is_running_hook(turn.terms.hook)) {
    return serve_hook(turn);
  }
  if (lifecycle_.runner().is_revoked(turn.terms.hook)) {
    return turn.done(fail(Errc::cancelled, "The hook was cut short, so its handle is void"));
  }
  if (closed_) {
    return turn.done(Failure{*closed_});
  }
  if (waiting_.size() >= max_waiting_requests) {
    return turn.done(fail(Errc::resource_exhausted, "{} requests wait for the sandbox already",
                          max_waiting_requests));
  }
  insist(std::move(turn));
}

void Turnstile::insist(Turn turn) {
  waiting_.push_back(std::move(turn));
  advance();
}

void Turnstile::advance() {
  if (std::exchange(advancing_, true)) {
    return;
  }
  while (!held_ && !lifecycle_.busy() && !waiting_.empty()) {
    auto turn = std::move(waiting_.front());
    waiting_.pop_front();
    serve(std::move(turn));
  }
  advancing_ = false;
}

void Turnstile::serve(Turn turn) {
  if (auto whole = turn.needs_files ? lifecycle_.check_no_loss() : Result<void>{}; !whole) {
    return turn.done(Failure{std::move(whole.error())});
  }
  const bool interruptible = turn.intent == Intent::save || turn.intent == Intent::adjust;
  current_ticket_ = interruptible ? turn.terms.ticket : 0;
  switch (decide(lifecycle_.condition(), turn.intent, turn.terms.wake)) {
    case Action::none:
      return turn.done(StartOutcome::connected);
    case Action::acquire:
      return lifecycle_.acquire(after_waking(std::move(turn)));
    case Action::resume:
      return lifecycle_.resume(as_connected(after_waking(std::move(turn))));
    case Action::pause:
      return lifecycle_.pause(as_connected(std::move(turn.done)));
    case Action::stop:
      return lifecycle_.stop(as_connected(std::move(turn.done)));
    case Action::destroy:
      return lifecycle_.destroy(as_connected(std::move(turn.done)));
    case Action::refuse_not_ready:
      return turn.done(fail(Errc::not_ready, "The sandbox is not running: its status is '{}'",
                            to_string(lifecycle_.status())));
    case Action::refuse_destroyed:
      return turn.done(destroyed(turn.intent));
    case Action::refuse_destroy_failed:
      return turn.done(
          fail(Errc::destroy_failed, "An earlier destroy failed; destroy the sandbox again"));
  }
}

// A start goes on when its caller cancels, since those behind it will want it too.
Done<StartOutcome> Turnstile::after_waking(Turn turn) {
  current_ticket_ = turn.terms.ticket;
  waking_ = std::move(turn.done);
  return [this, intent = turn.intent,
          needs_files = turn.needs_files](Result<StartOutcome> started) {
    if (!started && intent != Intent::start) {
      started = Failure{caused_by(Errc::not_ready, "The sandbox is not ready", started.error())};
    }
    // The start itself may have found that the files are gone.
    if (started && needs_files) {
      started = lifecycle_.check_no_loss().map([&] { return *started; });
    }
    if (intent != Intent::save) {
      current_ticket_ = 0;
    }
    if (waking_) {
      std::exchange(waking_, {})(std::move(started));
    }
  };
}

void Turnstile::serve_hook(const Turn& turn) const {
  if (turn.intent != Intent::use) {
    return turn.done(fail(Errc::invalid_argument,
                          "A hook can run commands and use files, but any other request to its "
                          "own sandbox would wait for the hook itself"));
  }
  if (lifecycle_.connection() == nullptr) {
    return turn.done(
        fail(Errc::not_ready, "The sandbox is not running, so the hook cannot use it"));
  }
  turn.done(StartOutcome::connected);
}

void Turnstile::cancel(std::uint64_t ticket) {
  const auto found = std::find_if(waiting_.begin(), waiting_.end(),
                                  [&](const Turn& turn) { return turn.terms.ticket == ticket; });
  if (found != waiting_.end()) {
    found->done(Failure{was_cancelled()});
    waiting_.erase(found);
  } else if (ticket == current_ticket_ && lifecycle_.busy()) {
    current_ticket_ = 0;
    waking_ ? std::exchange(waking_, {})(Failure{was_cancelled()})
            : lifecycle_.interrupt(was_cancelled());
  }
}

void Turnstile::refuse_waiting(const Error& reason, std::optional<Intent> spared) {
  for (auto& turn : std::exchange(waiting_, {})) {
    if (turn.intent == spared) {
      waiting_.push_back(std::move(turn));
    } else {
      turn.done(reason.code == Errc::destroyed ? destroyed(turn.intent) : Failure{reason});
    }
  }
}

void Turnstile::reopen() {
  held_ = false;
  advance();
}

void Turnstile::close(const Error& reason) {
  held_ = false;
  closed_ = reason;
  refuse_waiting(reason);
}

}  // namespace hutch
