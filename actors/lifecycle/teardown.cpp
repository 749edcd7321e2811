#include <hutch/actors/lifecycle/lifecycle.hpp>

namespace hutch {

void Lifecycle::stop(Done<void> done) {
  shut_down(begin(std::move(done)));
}

void Lifecycle::shut_down(Done<void> then) {
  if (status_ == Status::paused) {
    connection_.reset();  // A hook's commands would never run.
  }
  status_ = Status::stopping;
  run_hook(HookKind::on_stop, {}, [this, then = std::move(then)](const Result<void>& hooked) {
    tear_down(&ProviderDriver::stop, [this, then, hooked](const Result<void>& stopped) {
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

void Lifecycle::deregister(Done<void> done) {
  if (deregistered_ || !is_registered()) {
    return done({});
  }
  const auto erased = [this, done = std::move(done)](Result<void> result) {
    deregistered_ = deregistered_ || result.has_value();
    done(std::move(result));
  };
  context_.registrar->erase(session_.record(), inbox_.expect<void>(erased));
}

void Lifecycle::destroy(Done<void> done) {
  deregister([this, finish = begin(std::move(done))](const Result<void>& erased) {
    erased ? destroy_deregistered(finish) : finish(erased);
  });
}

void Lifecycle::destroy_deregistered(const Done<void>& finish) {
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
    tear_down(&ProviderDriver::destroy, [this, then](const Result<void>& removed) {
      if (!removed) {
        log(LogLevel::error, "Destroy failed: " + removed.error().message);
        return then(removed);
      }
      log(LogLevel::info, "Destroyed");
      session_.erase(then);
    });
  });
}

void Lifecycle::mark_destroyed() {
  end_operation();
  ++run_;  // A loss must begin no teardown beside the stuck step.
  status_ = Status::destroyed;
  listener_.on_ending();
  disconnect({Errc::destroyed, "The sandbox was destroyed"});
  session_.doom(ignore_result);
  listener_.on_destroyed();
  runner_.divert([this] { remove_marked_destroyed(1); });
  listener_.on_settled();
}

// No caller is left to try again, and the id's next sandbox must not start on these files.
void Lifecycle::remove_marked_destroyed(std::size_t attempt) {
  remove_for_good([this, attempt](const Result<void>& removed) {
    if (removed) {
      return release();
    }
    runner_.wait(restart_delay(attempt), [this, attempt](const Result<void>& /*waited*/) {
      remove_marked_destroyed(attempt + 1);
    });
  });
}

void Lifecycle::abandon() {
  if (!driver_ || !runner_.stuck()) {
    return;
  }
  const bool remove = !context_.journal || status_ == Status::destroyed;
  driver_->run_after_step([remove, creating = creating_, limit = context_.step_timeout,
                           step = make_step()](ProviderDriver& driver) mutable {
    step.deadline = deadline_after(limit);
    const auto ended = guarded("The provider", [&] {
      return remove || (creating && *creating) ? driver.destroy(step) : driver.stop(step);
    });
    if (!ended) {
      step.services.log(LogLevel::error, "A late teardown failed: " + ended.error().message);
    }
  });
  drop_driver();
}

void Lifecycle::release() {
  drop_driver();
  listener_.on_released();
}

// The provider's destructor may block.
void Lifecycle::drop_driver() {
  context_.steps.post([last = std::move(driver_)] {});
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

}  // namespace hutch
