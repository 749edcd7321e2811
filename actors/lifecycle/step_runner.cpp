#include <algorithm>

#include <hutch/actors/lifecycle/step_runner.hpp>

namespace hutch {
namespace {

constexpr std::size_t max_revoked_passes = 128;

}  // namespace

void StepRunner::begin_phase(std::string_view what, std::function<void(const Error&)> on_cut) {
  was_cut_ = false;
  on_cut_ = std::move(on_cut);
  alarm_ = inbox_.after(context_.step_timeout, [this, what] {
    cut(fail(Errc::timeout, "{} did not finish within the step timeout of {} ms", what,
             context_.step_timeout.count())
            .value());
  });
}

void StepRunner::end_phase() {
  ++phase_;
  current_pass_ = 0;
  on_cut_ = nullptr;
  alarm_ = {};
  pool_job_.reset();
}

Deadline StepRunner::begin_step() {
  begin_phase("The provider", [this](const Error& reason) {
    was_cut_ = true;
    pool_job_->call_off();
    on_overrun_(reason);
  });
  return deadline_after(context_.step_timeout);
}

Later<Result<void>> StepRunner::hook(BoundHook hook, HookCall call) {
  current_pass_ = ++phase_;
  call.pass = current_pass_;
  Later<Result<void>> later;
  const Done<void> returned = [this, give = later.setter()](Result<void> result) {
    end_phase();
    give(std::move(result));
  };
  begin_phase("The hook", [this, returned](const Error& reason) {
    if (revoked_.size() == max_revoked_passes) {
      revoked_.erase(revoked_.begin());
    }
    revoked_.push_back(current_pass_);
    returned(Failure{reason});
  });
  const Job<void> bound = [hook = std::move(hook), call](const std::stop_token& stop) mutable {
    call.stop = stop;
    return hook(call);
  };
  pool_job_ = std::make_unique<PoolJob>(inbox_, context_.hooks, "The hook", bound, returned);
  return later;
}

Later<Result<void>> StepRunner::wait(Duration limit, const std::function<void(Wake)>& begin) {
  Later<Result<void>> later;
  const Done<void> ended = [this, phase = ++phase_, give = later.setter()](Result<void> result) {
    if (phase == phase_) {
      end_phase();
      give(std::move(result));
    }
  };
  const Wake wake = [ended] { ended({}); };
  was_cut_ = false;
  on_cut_ = [ended](const Error& reason) { ended(Failure{reason}); };
  alarm_ = inbox_.after(limit, wake);
  if (begin) {
    begin(wake);
  }
  return later;
}

Later<Result<void>> StepRunner::take_over_stuck_step() {
  Later<Result<void>> later;
  on_stuck_step_returned_ = later.setter();
  return later;
}

void StepRunner::cut(const Error& reason) {
  if (on_cut_) {
    std::exchange(on_cut_, {})(reason);
  }
}

bool StepRunner::is_revoked(std::uint64_t pass) const {
  return std::find(revoked_.begin(), revoked_.end(), pass) != revoked_.end();
}

}  // namespace hutch
