#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include <hutch/actors/lifecycle/provider_driver.hpp>
#include <hutch/actors/lifecycle/step_runner.hpp>
#include <hutch/actors/lifecycle/table.hpp>
#include <hutch/actors/session.hpp>

namespace hutch {

class ScratchDirectory;
struct HeldCheckpoint;

enum class HookKind : std::uint8_t { on_start, on_stop, on_destroy };

/// What a lifecycle needs from the sandbox around it.
class LifecycleListener {
 public:
  virtual ~LifecycleListener() = default;

  /// The installed hook, or an empty function.
  virtual StepRunner::BoundHook hook(HookKind kind) = 0;

  /// A run begins, is about to be torn down, and is over.
  virtual void on_connected(const Connection& connection) = 0;
  virtual void on_ending() = 0;
  virtual void on_ended(const Error& reason) = 0;

  virtual void on_paused(bool paused) = 0;

  /// Calls `task` once no file operation is under way.
  virtual void when_quiet(std::function<void()> task) = 0;

  /// Calls `task` once no command runs, unless that is after `limit`.
  virtual void when_idle(Deadline limit, std::function<void()> task) = 0;

  /// An operation has ended, so the queue can move.
  virtual void on_settled() = 0;

  /// A step has been stuck for so long that those who wait should be told.
  virtual void on_stuck(const Error& reason) = 0;

  /// The sandbox is destroyed; and, then or later, no step uses its provider's id any more.
  virtual void on_destroyed() = 0;
  virtual void on_released() = 0;

  /// The session belongs to another node, and nothing of it is left here.
  virtual void on_left() = 0;
};

/// A sandbox's status, and the operations that change it. One runs at a time: `RequestQueue` begins
/// the next only when this is no longer `busy`.
class Lifecycle {
 public:
  using Scratch = std::shared_ptr<ScratchDirectory>;

  /// With no provider, the sandbox is destroyed from the outset.
  Lifecycle(Inbox& inbox, ActorContext& context, Session& session, LifecycleListener& listener,
            std::shared_ptr<Provider> provider);

  Status status() const { return status_; }
  Condition condition() const;
  bool busy() const { return busy_; }

  /// Whether a cluster's register knows the session.
  bool is_registered() const { return context_.registrar && session_.record().epoch != 0; }

  /// As `Session::check_no_loss`, but a destroy that has been tried makes the loss irrelevant.
  Result<void> check_no_loss() const;

  /// Whether any step has run, so that there may be something to tear down.
  bool touched() const { return touched_; }

  /// The capabilities of the current run, or null.
  const Connection* connection() const { return connection_.get(); }

  const StepRunner& runner() const { return runner_; }
  Provider& provider() const { return driver_->provider(); }

  // The actions of the table (starting.cpp, teardown.cpp)

  void acquire(Done<StartOutcome> done);
  void resume(Done<void> done);
  void pause(Done<void> done);
  void stop(Done<void> done);
  void destroy(Done<void> done);

  /// Has the cluster's register, if there is one, erase the session. A destroy begins with this.
  void deregister(Done<void> done);

  /// Declares the sandbox destroyed in spite of a stuck step, and destroys it once that returns.
  void mark_destroyed();

  /// For an actor that is about to end: a step that is stuck is followed by the teardown.
  void abandon();

  // Leaving for another node (departure.cpp)

  /// Lets commands finish for up to `grace`, stops, and saves the files if there are any.
  void pack(Duration grace, Done<Scratch> done);

  /// Stops without a hook, and removes the environment and the record. No step may follow.
  void leave(bool keep_files, Done<void> done);

  // Checkpoints (checkpoints.cpp)

  void snapshot(std::string name, Done<CheckpointInfo> done);
  void save_for_fork(Done<Scratch> done);
  void restore(std::string checkpoint, Done<void> done);

  /// A new session's first operation: seeds it from `tree` or from the checkpoint that its record
  /// names, if either, and stores the record. A failure destroys the sandbox.
  void prepare(Scratch tree, Done<void> done);

  void narrow_network(std::optional<HostRules> allow, Done<void> done);

  /// Ends the current run, if there is one, as if it had died by itself.
  void report_lost(const std::string& reason);

  /// Cuts the operation under way short.
  void interrupt(const Error& reason) { runner_.cut(reason); }

  /// Calls `task` if the provider's step has not heeded an interruption after a short while.
  void if_still_stuck(std::function<void()> task);

 private:
  using Held = std::shared_ptr<const HeldCheckpoint>;

  template <class T>
  using StepJob = std::function<Result<T>(ProviderDriver&, const Step&)>;

  /// Begins an operation, and returns what ends it. An overrun may answer `done` before that.
  template <class T>
  Done<T> begin(Done<T> done) {
    busy_ = true;
    refuse_ = [done](Error reason) { done(Failure{std::move(reason)}); };
    return [this, done](Result<T> result) {
      const bool unanswered = end_operation();
      if (unanswered) {
        done(std::move(result));
      }
      settle();
    };
  }

  template <class T>
  void step(StepJob<T> job, Done<T> then) {
    touched_ = true;
    runner_.step<T>(
        make_step(),
        [driver = driver_, job = std::move(job)](const Step& step) -> Result<T> {
          HUTCH_TRY(driver->lock(step));
          return job(*driver, step);
        },
        std::move(then));
  }

  bool end_operation();
  void settle();
  Step make_step();
  void on_overrun(Error reason);
  void watch_stuck_step();
  void on_lost(std::uint64_t run, const std::string& reason);

  void register_files(Done<void> then);
  void bring_up(const Done<StartOutcome>& finish, bool known_missing);
  void replace(const Done<StartOutcome>& finish);
  Done<void> bring_up_after(Duration limit, const Done<StartOutcome>& finish, bool known_missing);
  void on_acquired(Acquired acquired, const Done<StartOutcome>& finish);
  void fail_start(Error reason, const Done<StartOutcome>& finish,
                  StepJob<void> undo = &ProviderDriver::stop);
  void run_hook(HookKind kind, HookCall call, Done<void> then);
  void shut_down(Done<void> then);
  void tear_down(StepJob<void> job, Done<void> then);
  void destroy_deregistered(const Done<void>& finish);
  void remove_for_good(Done<void> then);
  void remove_marked_destroyed(std::size_t attempt);
  void disconnect(const Error& reason);
  void quieten(Done<void> then);
  void release();
  void drop_driver();
  void log(LogLevel level, std::string_view message) const;

  template <class T>
  void save(std::function<Result<T>(ProviderDriver&, const Step&, bool pause)> job, Done<T> done);
  CheckpointInfo describe_checkpoint(std::string name) const;
  StepJob<Held> hold_checkpoint(std::string name) const;
  void seed(Scratch tree, Held checkpoint, Done<void> then);
  void note_restored(Done<void> then);

  Inbox& inbox_;
  ActorContext& context_;
  Session& session_;
  LifecycleListener& listener_;
  std::shared_ptr<ProviderDriver> driver_;
  std::unique_ptr<Connection> connection_;
  StepRunner runner_;

  Status status_;
  bool inherited_;
  bool touched_ = false;
  bool destroy_failed_ = false;
  bool destroy_hook_ran_ = false;
  bool deregistered_ = false;
  /// While a start's step is out: whether it has begun to create. Read it only after that step.
  std::shared_ptr<bool> creating_;

  bool busy_ = false;
  std::function<void(Error)> refuse_;
  Alarm stuck_alarm_;

  /// Counts runs, so that a late report of a loss is not held against the next one.
  std::uint64_t run_ = 0;
  Deadline run_began_{};
  std::optional<Error> loss_;
  std::size_t losses_ = 0;
  Deadline next_start_{};
};

}  // namespace hutch
