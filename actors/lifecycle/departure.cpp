#include <hutch/actors/drop_on_pool.hpp>
#include <hutch/actors/lifecycle/lifecycle.hpp>
#include <hutch/storage/checkpoint_store.hpp>

namespace hutch {
namespace {

Result<void> keep_as(const CheckpointInfo& info, ProviderDriver& driver, const Step& step) {
  HUTCH_LET(found, driver.exists(step));
  if (found) {
    HUTCH_TRY(step.services.checkpoints().create(
        info, [&](const auto& directory) { return driver.save(step, directory, false); }));
  }
  return {};
}

}  // namespace

void Lifecycle::pack(Duration grace, Done<Scratch> done) {
  const auto finish = begin(std::move(done));
  // Without files the record still says `created`, so the next node reports them as lost.
  const auto copy = [services = context_.services](ProviderDriver& driver,
                                                   const Step& step) -> Result<Scratch> {
    HUTCH_LET(found, driver.exists(step));
    if (!found) {
      return nullptr;
    }
    HUTCH_LET(scratch, step.services.state().scratch());
    HUTCH_TRY(driver.save(step, scratch->path(), false));
    return drop_on_pool(services, std::move(scratch));
  };
  const auto on_stopped = [this, finish, copy](const Result<void>& stopped) {
    // A hook that fails does not keep the sandbox here.
    status_ == Status::stopped ? step<Scratch>(copy, finish) : finish(Failure{stopped.error()});
  };
  const auto on_quiet = [this, finish, copy, on_stopped](const Result<void>& quiet) {
    if (!quiet) {
      return finish(Failure{quiet.error()});
    }
    const bool down =
        status_ == Status::pending || decide(condition(), Intent::stop, true) == Action::none;
    down ? step<Scratch>(copy, finish) : shut_down(on_stopped);
  };
  const auto on_idle = [this, on_quiet](const Result<void>& idle) {
    idle ? quieten(on_quiet) : on_quiet(idle);
  };
  listener_.when_idle(deadline_after(grace), runner_.wait(grace, on_idle));
}

void Lifecycle::leave(bool keep_files, Done<void> done) {
  if (!driver_) {
    return done({});
  }
  const auto finish = begin(std::move(done));
  session_.seal();
  status_ = Status::stopping;
  auto info = describe_checkpoint("superseded-" + make_uid());
  info.superseded = true;
  const bool can_save = session_.provider().capabilities.checkpoints;
  const auto job = [=](ProviderDriver& driver, const Step& step) -> Result<void> {
    HUTCH_TRY(driver.stop(step));
    if (keep_files && !can_save) {
      return {};
    }
    if (keep_files) {
      HUTCH_TRY(keep_as(info, driver, step));
    }
    return driver.destroy(step);
  };
  tear_down(job, [this, finish](const Result<void>& removed) {
    status_ = removed ? Status::stopped : Status::error;
    if (!removed) {
      log(LogLevel::error, "Leaving the node failed: " + removed.error().message);
      return finish(removed);
    }
    session_.erase([this, finish](const Result<void>& erased) {
      if (erased) {
        log(LogLevel::info, "Left the node");
        drop_driver();
        listener_.on_left();
      }
      finish(erased);
    });
  });
}

}  // namespace hutch
