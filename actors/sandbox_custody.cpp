#include <hutch/actors/sandbox_state.hpp>

namespace hutch {
namespace {

constexpr Duration idleness_poll_interval{10};

Failure hold_ended() {
  return fail(Errc::cancelled, "The hold was ended before the sandbox was packed");
}

}  // namespace

void SandboxState::handle(sandbox_control::Confirm request, const Reply<Ok>& /*reply*/) {
  if (auto alive = check_alive(); !alive) {
    return request.done(std::move(alive));
  }
  session_.update(
      [&](SessionRecord& record) {
        record.epoch = request.epoch;
        record.replaced = record.replaced || request.replaced;
      },
      std::move(request.done));
}

void SandboxState::handle(sandbox_control::LossReported /*request*/, const Reply<Ok>& /*reply*/) {
  session_.clear_loss();
}

// In a cluster, the reply may yet be lost between nodes, so only `LossReported` clears the loss.
// Elsewhere it is cleared from the back of the mailbox. Requests that were sent before the caller
// could know of the loss then fail too, and one that is sent in answer to the reply does not.
void SandboxState::before_reporting_loss() {
  if (!lifecycle_.is_registered()) {
    inbox_.mailbox()->post([this] { session_.clear_loss(); });
  }
}

void SandboxState::handle(sandbox_control::Hold request, const Reply<Ok>& /*reply*/) {
  if (const auto& closed = queue_.closed()) {
    return request.done(Failure{*closed});
  }
  if (hold_) {
    return request.done(fail(Errc::already_exists, "The sandbox is being moved already"));
  }
  hold_ = std::make_shared<sandbox_control::Hold>(std::move(request));
  const auto on_turn = [this, hold = hold_](Result<StartOutcome> turn) {
    if (hold != hold_) {
      turn = hold_ended();
    } else if (turn && session_.record().created && !can().checkpoints) {
      turn = unsupported("checkpoints");
    }
    turn ? pack_up(hold) : fail_hold(hold, std::move(turn.error()));
  };
  queue_.enqueue_internal({.intent = Intent::adjust, .done = on_turn});
}

void SandboxState::pack_up(const HoldPtr& hold) {
  queue_.hold();
  lifecycle_.pack(hold->grace, [this, hold](Result<Lifecycle::Scratch> tree) {
    if (hold != hold_) {
      tree = hold_ended();
    }
    if (!tree) {
      return fail_hold(hold, std::move(tree.error()));
    }
    packed_ = true;
    hold->done(SessionTransfer{session_.record(), session_.overlay(), std::move(*tree)});
  });
}

void SandboxState::fail_hold(const HoldPtr& hold, Error reason) {
  if (hold == hold_) {
    end_hold();
  }
  hold->done(Failure{std::move(reason)});
}

void SandboxState::end_hold() {
  hold_.reset();
  packed_ = false;
  queue_.reopen();
}

void SandboxState::handle(const sandbox_control::Resume& request, const Reply<Ok>& /*reply*/) {
  end_hold();
  request.done(check_alive());
}

void SandboxState::when_idle(Deadline limit, std::function<void()> task) {
  if (!processes_) {
    return task();
  }
  const auto answered = [=, this, asked = Deadline::clock::now()](const Result<Deadline>& active) {
    if (active.value_or(Deadline{}) < asked) {
      task();
    } else if (asked < limit) {
      idleness_poll_ = inbox_.after(idleness_poll_interval, [=, this] { when_idle(limit, task); });
    }
  };
  tell(processes_, process_control::LastActive{inbox_.expect<Deadline>(answered)});
}

void SandboxState::handle(sandbox_control::Leave request, const Reply<Ok>& /*reply*/) {
  if (retiring_) {
    return request.done(fail(Errc::cancelled, "The runtime is shutting down"));
  }
  if (!std::exchange(departed_, true)) {
    hold_.reset();
    expiry_.stop();
    queue_.close(moved_away());
    // A hook's commands may be frozen for good.
    if (lifecycle_.status() != Status::destroying) {
      lifecycle_.interrupt({Errc::node_unavailable, "The sandbox has left this node"});
    }
  }
  const Done<StartOutcome> report = [done = request.done](const Result<StartOutcome>& result) {
    done(result.map([](StartOutcome /*outcome*/) {}));
  };
  const auto on_turn = [this, request, report](const Result<StartOutcome>& turn) {
    if (turn) {
      lifecycle_.leave(request.keep_files, request.done);
    } else if (turn.error().code == Errc::destroyed || turn.error().code == Errc::destroy_failed) {
      queue_.enqueue_internal({.intent = Intent::destroy, .done = report});
    } else {
      report(turn);
    }
  };
  queue_.enqueue_internal({.intent = Intent::adjust, .done = on_turn});
}

void SandboxState::on_left() {
  drop_hooks();
  owner_->on_left(session_.record().uid);
}

}  // namespace hutch
