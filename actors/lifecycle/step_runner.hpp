#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <hutch/actors/context.hpp>
#include <hutch/actors/definition.hpp>
#include <hutch/actors/pool_job.hpp>

namespace hutch {

/// Runs the phases of a lifecycle operation, one at a time: provider steps, hooks and waits. Any
/// phase can be cut short, by its deadline or from outside.
class StepRunner {
 public:
  using BoundHook = std::function<Result<void>(const HookCall&)>;

  /// `on_overrun` is told when a provider step is cut short.
  StepRunner(Inbox& inbox, ActorContext& context, std::function<void(Error)> on_overrun)
      : inbox_(inbox), context_(context), on_overrun_(std::move(on_overrun)) {}

  /// `then` runs only when the job has returned, however late, so that steps never overlap.
  template <class T>
  void step(Step step, std::function<Result<T>(const Step&)> job, Done<T> then) {
    step.deadline = begin_step();
    const Job<T> bound = [step, job = std::move(job)](const std::stop_token& stop) mutable {
      step.stop = stop;
      return job(step);
    };
    const Done<T> returned = [this, then = std::move(then)](Result<T> result) {
      end_phase();
      instead_ ? std::exchange(instead_, {})() : then(std::move(result));
    };
    pool_job_ = std::make_unique<PoolJob>(inbox_, context_.steps, "The provider", bound, returned);
  }

  /// A hook that is cut short is left behind: `then` fails at once, and its pass is revoked.
  void hook(BoundHook hook, HookCall call, Done<void> then);

  /// Succeeds after `limit`, or when the function that it returns is called.
  std::function<void()> wait(Duration limit, Done<void> then);

  /// Cuts the phase under way short, if there is one.
  void cut(const Error& reason);

  /// Whether the latest step was cut short, and whether it has yet to return.
  bool was_cut() const { return was_cut_; }
  bool stuck() const { return was_cut_ && pool_job_ != nullptr; }

  /// Has `task` run when the stuck step returns, in place of its `then`.
  void divert(std::function<void()> task) { instead_ = std::move(task); }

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
  std::function<void()> instead_;
  bool was_cut_ = false;
  std::uint64_t phase_ = 0;
  std::uint64_t current_pass_ = 0;
  std::vector<std::uint64_t> revoked_;
};

}  // namespace hutch
