#include <hutch/actors/lifecycle/lifecycle.hpp>

namespace hutch {
namespace {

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

Result<void> Lifecycle::check_no_loss() const {
  return status_ == Status::destroyed || destroy_failed_ ? Result<void>{}
                                                         : session_.check_no_loss();
}

void Lifecycle::acquire(Done<StartOutcome> done) {
  const auto finish = begin(std::move(done));
  register_files([this, finish, before = std::exchange(status_, Status::starting)](
                     const Result<void>& registered) {
    if (!registered) {
      status_ = before;
      return finish(Failure{registered.error()});
    }
    const auto delay = std::chrono::ceil<Duration>(next_start_ - Deadline::clock::now());
    if (delay > Duration::zero()) {
      bring_up_after(delay, finish, false);
    } else {
      // The run's block of pids is on disk before one of them is used.
      session_.store_once(bring_up_after(context_.step_timeout, finish, false));
    }
  });
}

// The register is waited for as a phase, so that a forced destroy can cut the wait short.
void Lifecycle::register_files(Done<void> then) {
  if (!is_registered() || session_.record().created) {
    return then({});
  }
  const auto answer = std::make_shared<Result<void>>(
      fail(Errc::node_unavailable, "The cluster's etcd did not answer within the step timeout"));
  const auto go_on = runner_.wait(context_.step_timeout,
                                  [answer, then = std::move(then)](const Result<void>& waited) {
                                    then(waited ? *answer : waited);
                                  });
  context_.registrar->note_files(session_.record(),
                                 inbox_.expect<void>([answer, go_on](Result<void> noted) {
                                   *answer = std::move(noted);
                                   go_on();
                                 }));
}

// Returns what ends the wait early. A journal that cannot be written prevents no start.
Done<void> Lifecycle::bring_up_after(Duration limit, const Done<StartOutcome>& finish,
                                     bool known_missing) {
  const auto go_on = runner_.wait(limit, [this, finish, known_missing](Result<void> waited) {
    waited ? bring_up(finish, known_missing) : fail_start(std::move(waited.error()), finish);
  });
  return [go_on](const Result<void>& /*stored*/) { go_on(); };
}

void Lifecycle::bring_up(const Done<StartOutcome>& finish, bool known_missing) {
  ++run_;
  run_began_ = Deadline::clock::now();
  inherited_ = false;
  // This attempt's own, since a step that is cut short may never have begun.
  creating_ = std::make_shared<bool>(false);
  const auto job = [creating = creating_, known_missing](ProviderDriver& driver, const Step& step) {
    return known_missing ? driver.create(step, *creating) : driver.acquire(step, *creating);
  };
  step<Acquired>(job, [this, finish](Result<Acquired> acquired) {
    const bool creating = *std::exchange(creating_, nullptr);
    if (acquired && acquired->missing) {
      return replace(finish);
    }
    if (runner_.was_cut()) {
      return fail_start({Errc::cancelled, "The start was cut short"}, finish,
                        creating ? &ProviderDriver::destroy : &ProviderDriver::stop);
    }
    if (!acquired) {
      status_ = Status::error;
      log(LogLevel::warning, "Start failed: " + acquired.error().message);
      return finish(Failure{start_error(acquired.error())});
    }
    on_acquired(std::move(*acquired), finish);
  });
}

// Store the loss before creating the replacement. Otherwise, after a crash, the empty sandbox would
// pass for the original.
void Lifecycle::replace(const Done<StartOutcome>& finish) {
  const auto note = [](SessionRecord& record) { note_loss(record); };
  if (!runner_.was_cut()) {
    return session_.update(note, bring_up_after(context_.step_timeout, finish, true));
  }
  session_.update(note, ignore_result);
  fail_start({Errc::cancelled, "The start was cut short"}, finish);
}

void Lifecycle::on_acquired(Acquired acquired, const Done<StartOutcome>& finish) {
  // The start does not wait for the disk: after a crash, the provider's `find` has the last word.
  if (!session_.record().created) {
    session_.update([](SessionRecord& record) { record.created = true; }, ignore_result);
  }
  if (loss_) {
    return fail_start(start_error(*loss_), finish);
  }
  connection_ = std::make_unique<Connection>(std::move(acquired.connection));
  listener_.on_connected(*connection_);
  const auto outcome = acquired.outcome;
  run_hook(HookKind::on_start,
           {.outcome = outcome, .replaced = session_.record().replaced_for_hook},
           [this, finish, outcome](Result<void> hooked) {
             if (loss_ || !hooked) {
               return fail_start(loss_ ? start_error(*loss_) : hooked.error(), finish);
             }
             status_ = Status::running;
             if (session_.record().replaced_for_hook) {
               session_.update([](SessionRecord& record) { record.replaced_for_hook = false; },
                               ignore_result);
             }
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
    step<void>([](auto& driver, auto& step) { return driver.provider().pause(step); }, paused);
  });
}

void Lifecycle::resume(Done<void> done) {
  const auto finish = begin(std::move(done));
  status_ = Status::starting;
  step<void>([](auto& driver, auto& step) { return driver.provider().resume(step); },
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

}  // namespace hutch
