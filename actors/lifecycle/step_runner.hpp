#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <hutch/actors/context.hpp>
#include <hutch/actors/definition.hpp>
#include <hutch/actors/pool_job.hpp>
#include <hutch/platform/task.hpp>

namespace hutch {

/// Runs the phases of a lifecycle operation, one at a time: provider steps, hooks and waits. Any
/// phase can be cut short, by its deadline or from outside. A phase begins when it is called for.
class StepRunner {
 public:
  using BoundHook = std::function<Result<void>(const HookCall&)>;
  using Wake = std::function<void()>;

  /// `on_overrun` is told when a provider step is cut short.
  StepRunner(Inbox& inbox, ActorContext& context, std::function<void(Error)> on_overrun)
      : inbox_(inbox), context_(context), on_overrun_(std::move(on_overrun)) {}

  /// Runs a provider's step on a pool thread. Even if the step is cut short, its result comes only
  /// when the job has returned, so that steps never overlap.
  template <class T>
  Later<Result<T>> step(Step step, std::function<Result<T>(const Step&)> job) {
    step.deadline = begin_step();
    Job<T> bound = [step, job = std::move(job)](const std::stop_token& stop) mutable {
      step.stop = stop;
      return job(step);
    };
    Later<Result<T>> later;
    const Done<T> returned = [this, give = later.setter()](Result<T> result) {
      end_phase();
      on_stuck_step_returned_ ? std::exchange(on_stuck_step_returned_, {})({})
                              : give(std::move(result));
    };
    pool_job_ = std::make_unique<PoolJob>(inbox_, context_.steps, "The provider", std::move(bound),
                                          returned);
    return later;
  }

  /// Runs a hook on a pool thread. A hook that is cut short fails at once, while its thread may go
  /// on, and its pass is revoked.
  Later<Result<void>> hook(BoundHook hook, HookCall call);

  /// Succeeds after `limit`, and fails if it is cut short. `begin`, if there is one, is given a
  /// function that makes it succeed sooner.
  Later<Result<void>> wait(Duration limit, const std::function<void(Wake)>& begin);

  /// Cuts the phase under way short, if there is one.
  void cut(const Error& reason);

  /// Whether the latest step was cut short, and whether it has yet to return.
  bool was_cut() const { return was_cut_; }
  bool stuck() const { return was_cut_ && pool_job_ != nullptr; }

  /// Waits for the stuck step to return. The operation that began it never gets its result.
  Later<Result<void>> take_over_stuck_step();

  bool is_running_hook(std::uint64_t pass) const { return pass != 0 && pass == current_pass_; }
  bool is_revoked(std::uint64_t pass) const;

 private:
  Deadline begin_step();
  void begin_phase(std::string_view what, std::function<void(const Error&)> on_cut);
  void end_phase();

  Inbox& inbox_;
  ActorContext& context_;
  std::function<void(Error)> on_overrun_;

  std::unique_ptr<PoolJob> pool_job_;
  Alarm alarm_;
  std::function<void(const Error&)> on_cut_;
  Done<void> on_stuck_step_returned_;
  bool was_cut_ = false;
  std::uint64_t phase_ = 0;
  std::uint64_t current_pass_ = 0;
  std::vector<std::uint64_t> revoked_;
};

}  // namespace hutch
