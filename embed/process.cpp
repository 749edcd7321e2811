#include <hutch/embed/subscriber.hpp>

namespace hutch {

using detail::call;

Process::Process(detail::TargetPtr target, Pid pid, std::shared_ptr<detail::Delivery> delivery)
    : target_(std::move(target)), pid_(pid), delivery_(std::move(delivery)) {}

Pending<ProcessInfo> Process::info_async() const {
  return call(target_, request::GetProcess{pid_});
}

Pending<ExecResult> Process::wait_async(const WaitOptions& options) const {
  const detail::Needs needs{.callback_thread = delivery_ != nullptr,
                            .output_read = !options.timeout};
  detail::CallSettings settings{.needs = needs};
  settings.options.stop = options.stop;
  auto ended = call(target_, request::Wait{pid_, options.timeout}, std::move(settings));
  if (!delivery_) {
    return ended;
  }
  const auto outcome = std::make_shared<detail::Outcome<ExecResult>>(target_->link, needs);
  ended.then(detail::run_inline, [outcome, delivery = delivery_](Result<ExecResult> result) {
    if (!result) {
      return outcome->set(std::move(result));
    }
    delivery->when_finished([outcome, result = std::move(result)] { outcome->set(result); });
  });
  return Pending<ExecResult>{outcome};
}

Pending<bool> Process::kill_async() const {
  return call(target_, request::Kill{pid_});
}

Pending<bool> Process::signal_async(int number) const {
  return call(target_, request::Signal{pid_, number});
}

// A command that is held up by its output callback reads no stdin, so that callback must not wait
// for this write.
Result<void> Process::write(std::string data, const std::stop_token& stop) const {
  const bool wait = !detail::CallbackScope::current().output;
  return call(target_, request::WriteStdin{pid_, Bytes{std::move(data)}, wait},
              {.options = {.stop = stop}})
      .get();
}

Pending<void> Process::write_async(std::string data, const std::stop_token& stop) const {
  return call(target_, request::WriteStdin{pid_, Bytes{std::move(data)}},
              {.options = {.stop = stop}, .needs = {.output_read = true}});
}

Pending<void> Process::close_stdin_async() const {
  return call(target_, request::CloseStdin{pid_});
}

Pending<void> Process::resize_async(TerminalSize size) const {
  return call(target_, request::Resize{pid_, size});
}

Pending<ProcessOutput> Process::read_async(Cursor from) const {
  return call(target_, request::ReadOutput{pid_, from});
}

Result<Subscription> Process::subscribe(Cursor from) const {
  return subscribe_async(from).get();
}

Pending<Subscription> Process::subscribe_async(Cursor from) const {
  return call<Subscription>(
      target_, request::Subscribe{pid_, from}, {},
      detail::mapping([target = target_, pid = pid_](Subscribed subscribed) {
        return Subscription{std::make_shared<detail::Subscriber>(target, pid, subscribed, nullptr)};
      }));
}

}  // namespace hutch
