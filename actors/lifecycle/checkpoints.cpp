#include <hutch/actors/drop_on_pool.hpp>
#include <hutch/actors/lifecycle/lifecycle.hpp>
#include <hutch/storage/checkpoint_store.hpp>

namespace hutch {
namespace {

Result<void> check_fits(const CheckpointInfo& checkpoint, const ProviderInfo& provider) {
  if (checkpoint.provider != provider.name) {
    return fail(Errc::invalid_argument,
                "The checkpoint '{}' is of the provider '{}', and this sandbox's is '{}'",
                checkpoint.name, checkpoint.provider, provider.name);
  }
  if (checkpoint.template_name != provider.template_name) {
    return fail(Errc::invalid_argument,
                "The checkpoint '{}' needs the template '{}', and this sandbox's is '{}'",
                checkpoint.name, checkpoint.template_name, provider.template_name);
  }
  return {};
}

}  // namespace

template <class T>
void Lifecycle::save(std::function<Result<T>(ProviderDriver&, const Step&, bool pause)> job,
                     Done<T> done) {
  quieten([this, job = std::move(job), finish = begin(std::move(done))](Result<void> quiet) {
    if (!quiet) {
      return finish(Failure{std::move(quiet.error())});
    }
    const bool pause = status_ == Status::running && session_.provider().capabilities.pause;
    if (pause) {
      listener_.on_paused(true);
    }
    step<T>([job, pause](auto& driver, auto& step) { return job(driver, step, pause); },
            [this, finish, pause](Result<T> saved) {
              if (pause) {
                listener_.on_paused(false);
              }
              finish(std::move(saved));
            });
  });
}

CheckpointInfo Lifecycle::describe_checkpoint(std::string name) const {
  const auto& record = session_.record();
  return {.name = std::move(name),
          .provider = record.provider,
          .template_name = session_.provider().template_name,
          .session = record.id,
          .uid = record.uid,
          .profile = record.options.profile,
          .created_at = Time::clock::now(),
          .epoch = record.epoch};
}

void Lifecycle::snapshot(std::string name, Done<CheckpointInfo> done) {
  const auto info = describe_checkpoint(name.empty() ? make_uid() : std::move(name));
  save<CheckpointInfo>(
      [info](ProviderDriver& driver, const Step& step, bool pause) {
        return step.services.checkpoints().create(
            info, [&](const auto& directory) { return driver.save(step, directory, pause); });
      },
      std::move(done));
}

void Lifecycle::save_for_fork(Done<Scratch> done) {
  save<Scratch>(
      [services = context_.services](ProviderDriver& driver, const Step& step,
                                     bool pause) -> Result<Scratch> {
        HUTCH_LET(scratch, step.services.state().scratch());
        HUTCH_TRY(driver.save(step, scratch->path(), pause));
        return drop_on_pool(services, std::move(scratch));
      },
      std::move(done));
}

Lifecycle::StepJob<Lifecycle::Held> Lifecycle::hold_checkpoint(std::string name) const {
  return [name = std::move(name), provider = session_.provider(), services = context_.services](
             ProviderDriver& /*driver*/, const Step& step) -> Result<Held> {
    HUTCH_LET(held, step.services.checkpoints().hold(name));
    HUTCH_TRY(check_fits(held->info, provider));
    return drop_on_pool(services, std::move(held));
  };
}

// The checkpoint is looked up first, so that a wrong name ends no process.
void Lifecycle::restore(std::string checkpoint, Done<void> done) {
  const auto finish = begin(std::move(done));
  step<Held>(hold_checkpoint(std::move(checkpoint)), [this, finish](Result<Held> held) {
    if (!held || runner_.was_cut()) {
      return finish(held.map([](const Held& /*held*/) {}));
    }
    const auto put_back = [this, finish, held = *held](const Result<void>& stopped) {
      // After a cut, the caller has been told that the restore failed.
      if (!stopped || runner_.was_cut()) {
        return finish(stopped);
      }
      step<void>(
          [held](auto& driver, auto& step) {
            return driver.restore(step, {.directory = held->directory});
          },
          [this, finish](const Result<void>& restored) {
            if (!restored) {
              return finish(restored);
            }
            // The sandbox now holds what the caller asked for, whatever was lost before.
            session_.clear_loss();
            note_restored(finish);
          });
    };
    decide(condition(), Intent::stop, true) == Action::none ? put_back({}) : shut_down(put_back);
  });
}

void Lifecycle::note_restored(Done<void> then) {
  register_files([this, then = std::move(then)](const Result<void>& registered) {
    if (!registered) {
      return then(registered);
    }
    session_.update(
        [](SessionRecord& record) {
          record.created = true;
          record.options.checkpoint.clear();
        },
        then);
  });
}

void Lifecycle::prepare(Scratch tree, Done<void> done) {
  const Done<void> finish = [this, end = begin(std::move(done))](const Result<void>& prepared) {
    if (!prepared) {
      status_ = Status::destroyed;
      session_.erase(ignore_result);
      listener_.on_destroyed();
      release();
    }
    end(prepared);
  };
  const auto& checkpoint = session_.record().options.checkpoint;
  if (!tree && checkpoint.empty()) {
    return session_.update([](SessionRecord& /*record*/) {}, finish);
  }
  const auto look = [hold = tree ? nullptr : hold_checkpoint(checkpoint)](
                        ProviderDriver& driver, const Step& step) -> Result<Held> {
    HUTCH_LET(found, driver.provider().find(step));
    if (found) {
      return fail(Errc::already_exists, "There are files under the id '{}' already", step.id);
    }
    return hold ? hold(driver, step) : nullptr;
  };
  step<Held>(look, [this, tree = std::move(tree), finish](Result<Held> held) {
    if (runner_.was_cut()) {
      held = fail(Errc::cancelled, "The seeding was cut short");
    }
    held ? seed(tree, std::move(*held), finish) : finish(Failure{std::move(held.error())});
  });
}

// The session is stored as doomed until its files are whole, so a crash leaves none half-made.
void Lifecycle::seed(Scratch tree, Held checkpoint, Done<void> then) {
  const auto job = [tree, checkpoint](ProviderDriver& driver, const Step& step) {
    return driver.restore(step, {.directory = tree ? tree->path() : checkpoint->directory,
                                 .disposable = tree != nullptr});
  };
  const auto undo_if_failed = [this, then = std::move(then)](const Result<void>& result) {
    if (result) {
      return then({});
    }
    step<void>(&ProviderDriver::destroy, [then, result](const auto& /*removed*/) { then(result); });
  };
  session_.store_as_due([this, job, undo_if_failed](const Result<void>& /*doomed*/) {
    step<void>(job, [this, undo_if_failed](Result<void> seeded) {
      if (runner_.was_cut()) {
        seeded = fail(Errc::cancelled, "The seeding was cut short");
      }
      seeded ? note_restored(undo_if_failed) : undo_if_failed(seeded);
    });
  });
}

}  // namespace hutch
