#include <hutch/embed/sandbox.hpp>
#include <hutch/embed/subscriber.hpp>

namespace hutch {
namespace {

using detail::begin_subscribed;
using detail::call;
using detail::in_turn;

bool has_callbacks(const ExecOptions& options) {
  return options.on_stdout || options.on_stderr;
}

CallOptions call_options(const ExecOptions& options) {
  return {.stop = options.stop, .wake = options.wake};
}

request::Spawn streamed_exec(Command command) {
  return {.command = std::move(command), .foreground = true, .keep = false};
}

}  // namespace

Result<ExecResult> Sandbox::exec(Command command, const ExecOptions& options) const {
  if (!has_callbacks(options)) {
    return exec_async(std::move(command), options).get();
  }
  HUTCH_LET(
      output,
      begin_subscribed(target_, streamed_exec(std::move(command)), call_options(options)).get());
  return output.follow(options);
}

Pending<ExecResult> Sandbox::exec_async(Command command, ExecOptions options) const {
  if (!has_callbacks(options)) {
    return call(target_, request::Exec{std::move(command)}, in_turn(call_options(options)));
  }
  auto begun = begin_subscribed(target_, streamed_exec(std::move(command)), call_options(options));
  auto needs = needs_of(begun);
  needs.callback_thread = true;
  const auto outcome = std::make_shared<detail::Outcome<ExecResult>>(target_->link, needs);
  begun.then(detail::run_inline, [outcome,
                                  options = std::move(options)](Result<Subscription> output) {
    if (!output) {
      return outcome->set(Failure{std::move(output.error())});
    }
    output->follow_async(options).then(detail::run_inline, [outcome](Result<ExecResult> result) {
      outcome->set(std::move(result));
    });
  });
  return Pending<ExecResult>{outcome};
}

Pending<Subscription> Sandbox::stream_async(Command command, const CallOptions& options) const {
  return begin_subscribed(target_, {.command = std::move(command), .foreground = true}, options);
}

Pending<Process> Sandbox::spawn_async(Command command, ExecOptions options) const {
  request::Spawn request{.command = std::move(command)};
  if (!has_callbacks(options) && !options.stop.stop_possible()) {
    return call<Process>(target_, std::move(request), in_turn(call_options(options)),
                         detail::mapping([target = target_](Spawned spawned) {
                           return Process{target, spawned.pid};
                         }));
  }
  auto begun = begin_subscribed(target_, std::move(request), call_options(options));
  const auto outcome = std::make_shared<detail::Outcome<Process>>(target_->link, needs_of(begun));
  begun.then(detail::run_inline, [outcome, target = target_, options = std::move(options)](
                                     const Result<Subscription>& output) {
    outcome->set(output.map([&](const Subscription& subscription) {
      const auto delivery = std::make_shared<detail::Delivery>();
      subscription.follow_async(options).then(
          detail::run_inline, [delivery](const auto& /*result*/) { delivery->finish(); });
      return Process{target, subscription.process().pid(), delivery};
    }));
  });
  return Pending<Process>{outcome};
}

}  // namespace hutch
