#include <algorithm>

#include <hutch/actors/lifecycle/lifecycle.hpp>

namespace hutch {
namespace {

using namespace std::chrono_literals;

// A sandbox that has run for this long before it dies does not count as one that keeps dying.
constexpr Duration healthy_run = 60s;

constexpr Duration interruption_grace = 2s;

void ignore(const Result<void>& /*result*/) {}

std::string_view name_of(HookKind kind) {
  switch (kind) {
    case HookKind::on_start:
      return "The on_start hook failed";
    case HookKind::on_stop:
      return "The on_stop hook failed";
    default:
      return "The on_destroy hook failed";
  }
}

// Some causes tell the caller more by their own code than `start_failed` would.
Error start_error(const Error& cause) {
  switch (cause.code) {
    case Errc::isolation_unavailable:
    case Errc::resource_exhausted:
    case Errc::invalid_argument:
    case Errc::invalid_config:
    case Errc::mount_failed:
    case Errc::start_failed:
      return cause;
    default:
      return caused_by(Errc::start_failed, "Cannot start the sandbox", cause);
  }
}

}  // namespace

Lifecycle::Lifecycle(Inbox& inbox, ActorContext& context, Session& session,
                     LifecycleListener& listener, std::shared_ptr<Provider> provider)
    : inbox_(inbox),
      context_(context),
      session_(session),
      listener_(listener),
      runner_(inbox, context, [this](Error reason) { on_overrun(std::move(reason)); }),
      status_(session.record().created ? Status::stopped : Status::pending),
      inherited_(session.record().created) {
  if (provider) {
    environment_ = std::make_shared<Environment>(context.services, std::move(provider), inherited_);
  } else {
    status_ = Status::destroyed;
  }
}

Condition Lifecycle::condition() const {
  return {.status = status_,
          .destroy_failed = destroy_failed_,
          .created = session_.record().created,
          .inherited = inherited_};
}

// Starting

void Lifecycle::acquire(Done<StartOutcome> done) {
  const auto finish = begin(std::move(done));
  status_ = Status::starting;
  const auto delay = std::chrono::ceil<Duration>(next_start_ - Deadline::clock::now());
  if (delay <= 0ms) {
    return bring_up(finish);
  }
  runner_.wait(delay, [this, finish](Result<void> waited) {
    waited ? bring_up(finish) : fail_start(std::move(waited.error()), finish);
  });
}

void Lifecycle::bring_up(const Done<StartOutcome>& finish) {
  ++run_;
  run_began_ = Deadline::clock::now();
  inherited_ = false;
  // This attempt's own, since a step that is cut short may never have begun.
  const auto creating = std::make_shared<bool>(false);
  const auto job = [creating](Environment& environment, const Step& step) {
    return environment.acquire(step, *creating);
  };
  step<Acquired>(job, [this, finish, creating](Result<Acquired> acquired) {
    if (acquired && acquired->replaced) {
      replaced_ = replaced_for_hook_ = true;
    }
    if (runner_.was_cut()) {
      return fail_start({Errc::cancelled, "The start was cut short"}, finish,
                        *creating ? &Environment::destroy : &Environment::stop);
    }
    if (!acquired) {
      status_ = Status::error;
      log(LogLevel::warning, "Start failed: " + acquired.error().message);
      return finish(Failure{start_error(acquired.error())});
    }
    on_acquired(std::move(*acquired), finish);
  });
}

void Lifecycle::on_acquired(Acquired acquired, const Done<StartOutcome>& finish) {
  // The start does not wait for the disk: after a crash, the provider's `find` has the last word.
  if (!session_.record().created) {
    session_.update([](SessionRecord& record) { record.created = true; }, ignore);
  }
  if (loss_) {
    return fail_start(start_error(*loss_), finish);
  }
  connection_ = std::make_unique<Connection>(std::move(acquired.connection));
  listener_.on_connected(*connection_);
  const auto outcome = acquired.outcome;
  run_hook(HookKind::on_start, {.outcome = outcome, .replaced = replaced_for_hook_},
           [this, finish, outcome](Result<void> hooked) {
             if (loss_ || !hooked) {
               return fail_start(loss_ ? start_error(*loss_) : hooked.error(), finish);
             }
             status_ = Status::running;
             replaced_for_hook_ = false;
             log(LogLevel::info, outcome == StartOutcome::created ? "Created" : "Connected");
             finish(outcome);
           });
}

// If this teardown fails too, the environment remembers, and the next start repeats it.
void Lifecycle::fail_start(Error reason, const Done<StartOutcome>& finish, StepJob<void> undo) {
  log(LogLevel::warning, "Start failed: " + reason.message);
  tear_down(std::move(undo),
            [this, finish, reason = std::move(reason)](const Result<void>& /*torn_down*/) {
              status_ = Status::error;
              finish(Failure{reason});
            });
}

// Pausing

void Lifecycle::pause(Done<void> done) {
  const auto finish = begin(std::move(done));
  const auto paused = [this, finish](const Result<void>& result) {
    if (!result) {
      on_lost(run_, "It could not be paused");
      return finish(Failure{caused_by(Errc::stop_failed, "Cannot pause", result.error())});
    }
    status_ = Status::paused;
    listener_.on_paused(true);
    finish({});
  };
  quieten([this, finish, paused](Result<void> quiet) {
    if (!quiet) {
      return finish(std::move(quiet));
    }
    step<void>([](auto& environment, auto& step) { return environment.provider().pause(step); },
               paused);
  });
}

void Lifecycle::resume(Done<void> done) {
  const auto finish = begin(std::move(done));
  status_ = Status::starting;
  step<void>([](auto& environment, auto& step) { return environment.provider().resume(step); },
             [this, finish](const Result<void>& resumed) {
               if (!resumed) {
                 on_lost(run_, "It could not be resumed: " + resumed.error().message);
               } else if (runner_.was_cut()) {
                 // The overrun has failed the run's commands and dropped its connection.
                 on_lost(run_, "Its resumption was cut short");
               }
               status_ = Status::running;
               listener_.on_paused(false);
               finish(loss_ ? Failure{start_error(*loss_)} : Result<void>{});
             });
}

void Lifecycle::quieten(Done<void> then) {
  listener_.when_quiet(runner_.wait(context_.step_timeout, std::move(then)));
}

// Stopping and destroying

void Lifecycle::stop(Done<void> done) {
  shut_down(begin(std::move(done)));
}

void Lifecycle::shut_down(Done<void> then) {
  if (status_ == Status::paused) {
    connection_.reset();  // A hook's commands would never run.
  }
  status_ = Status::stopping;
  run_hook(HookKind::on_stop, {}, [this, then = std::move(then)](const Result<void>& hooked) {
    tear_down(&Environment::stop, [this, then, hooked](const Result<void>& stopped) {
      if (!stopped) {
        status_ = Status::error;
        log(LogLevel::error, "Stop failed: " + stopped.error().message);
        return then(Failure{caused_by(Errc::stop_failed, "Cannot stop", stopped.error())});
      }
      status_ = Status::stopped;
      inherited_ = false;
      log(LogLevel::info, "Stopped");
      then(hooked);
    });
  });
}

void Lifecycle::destroy(Done<void> done) {
  const auto finish = begin(std::move(done));
  if (status_ == Status::paused) {
    connection_.reset();
  }
  status_ = Status::destroying;
  const auto after_hook = [this, finish](const Result<void>& hooked) {
    destroy_failed_ = true;  // Until it is known to have worked.
    remove_for_good([this, finish, hooked](const Result<void>& removed) {
      if (!removed) {
        status_ = Status::error;
        return finish(Failure{caused_by(Errc::destroy_failed, "Cannot destroy", removed.error())});
      }
      status_ = Status::destroyed;
      listener_.on_destroyed();
      release();
      finish(hooked);
    });
  };
  if (std::exchange(destroy_hook_ran_, true)) {
    return after_hook({});
  }
  run_hook(HookKind::on_destroy, {}, after_hook);
}

// A journal that cannot be written, as on a full disk, must not prevent what frees that disk.
void Lifecycle::remove_for_good(Done<void> then) {
  session_.doom([this, then = std::move(then)](const Result<void>& /*doomed*/) {
    tear_down(&Environment::destroy, [this, then](const Result<void>& removed) {
      if (!removed) {
        log(LogLevel::error, "Destroy failed: " + removed.error().message);
        return then(removed);
      }
      log(LogLevel::info, "Destroyed");
      session_.erase(then);
    });
  });
}

void Lifecycle::write_off() {
  end_operation();
  ++run_;  // A loss must begin no teardown beside the stuck step.
  status_ = Status::destroyed;
  listener_.on_ending();
  disconnect({Errc::destroyed, "The sandbox was destroyed"});
  session_.doom(ignore);
  listener_.on_destroyed();
  runner_.divert([this] { remove_written_off(1); });
  listener_.on_settled();
}

// No caller is left to try again, and the id's next sandbox must not start on these files.
void Lifecycle::remove_written_off(std::size_t attempt) {
  remove_for_good([this, attempt](const Result<void>& removed) {
    if (removed) {
      return release();
    }
    runner_.wait(restart_delay(attempt), [this, attempt](const Result<void>& /*waited*/) {
      remove_written_off(attempt + 1);
    });
  });
}

void Lifecycle::release() {
  // The provider's destructor may block.
  context_.steps.post([last = std::move(environment_)] {});
  listener_.on_released();
}

void Lifecycle::tear_down(StepJob<void> job, Done<void> then) {
  ++run_;
  loss_.reset();
  connection_.reset();
  listener_.on_ending();
  step<void>(std::move(job), [this, then = std::move(then)](Result<void> result) {
    disconnect({Errc::sandbox_lost, "The sandbox was stopped"});
    then(std::move(result));
  });
}

void Lifecycle::disconnect(const Error& reason) {
  connection_.reset();
  listener_.on_ended(reason);
}

void Lifecycle::narrow_network(std::optional<HostRules> allow, Done<void> done) {
  const auto finish = begin(std::move(done));
  const auto store = [this, finish, allow](Result<void> applied) {
    applied ? session_.update([&](SessionRecord& record) { record.options.allow = allow; }, finish)
            : finish(std::move(applied));
  };
  if (!connection_ || !connection_->egress) {
    return store({});
  }
  step<void>([egress = connection_->egress, allow](
                 auto& /*environment*/, auto& /*step*/) { return egress->narrow(allow); },
             store);
}

// What every operation shares

void Lifecycle::run_hook(HookKind kind, HookCall call, Done<void> then) {
  auto hook = listener_.hook(kind);
  if (!hook) {
    return then({});
  }
  runner_.hook(std::move(hook), std::move(call),
               [this, kind, then = std::move(then)](const Result<void>& result) {
                 then(result.map_error([&](const Error& cause) {
                   log(LogLevel::warning, name_of(kind));
                   return caused_by(Errc::hook_failed, name_of(kind), cause);
                 }));
               });
}

Step Lifecycle::make_step() {
  return {.services = *context_.services,
          .id = session_.record().provider_id,
          .mounts = session_.mounts(),
          .allow = session_.record().options.allow,
          .report_lost = [slot = inbox_.slot(), this, run = run_](std::string reason) {
            slot->post([this, run, reason = std::move(reason)] { on_lost(run, reason); });
          }};
}

bool Lifecycle::end_operation() {
  busy_ = false;
  stuck_alarm_ = {};
  return std::exchange(refuse_, {}) != nullptr;
}

void Lifecycle::settle() {
  if (loss_ && !busy_) {
    status_ = Status::error;
    tear_down(&Environment::stop, begin<void>(ignore));
  }
  listener_.on_settled();
}

void Lifecycle::report_lost(const std::string& reason) {
  if (connection_) {
    on_lost(run_, reason);
  }
}

void Lifecycle::on_lost(std::uint64_t run, const std::string& reason) {
  if (run != run_ || loss_) {
    return;
  }
  const auto now = Deadline::clock::now();
  losses_ = now - run_began_ > healthy_run ? 1 : losses_ + 1;
  next_start_ = now + restart_delay(losses_);
  loss_ = Error{Errc::sandbox_lost, "The sandbox was lost: " + reason};
  log(LogLevel::error, loss_->message);
  disconnect(*loss_);
  settle();
}

void Lifecycle::on_overrun(Error reason) {
  log(LogLevel::warning, "A step was cut short: " + reason.message);
  if (status_ == Status::starting || status_ == Status::stopping || status_ == Status::destroying) {
    status_ = Status::error;
    disconnect(reason);
  }
  watch_stuck_step();
  if (refuse_) {
    std::exchange(refuse_, {})(std::move(reason));
  }
}

void Lifecycle::watch_stuck_step() {
  stuck_alarm_ = inbox_.after(context_.step_timeout, [this] {
    watch_stuck_step();
    if (runner_.stuck()) {
      listener_.on_stuck({Errc::timeout,
                          "An earlier step of the provider has not returned, so no other can run; "
                          "a forced destroy gives the sandbox up"});
    }
  });
}

void Lifecycle::if_still_stuck(std::function<void()> task) {
  if (!runner_.stuck()) {
    return;
  }
  const auto grace = std::min(interruption_grace, context_.step_timeout);
  stuck_alarm_ = inbox_.after(grace, [this, task = std::move(task)] {
    watch_stuck_step();
    if (runner_.stuck()) {
      task();
    }
  });
}

void Lifecycle::log(LogLevel level, std::string_view message) const {
  context_.services->log(level, message, session_.record().id);
}

}  // namespace hutch
