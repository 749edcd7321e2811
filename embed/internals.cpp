#include <hutch/embed/call.hpp>
#include <hutch/embed/internals.hpp>

namespace hutch::detail {

const std::shared_ptr<RuntimeLink>& link_of(const Sandbox& box) {
  return target_of(box)->link;
}

Pending<void> ensure_running_under(const Sandbox& box, std::uint64_t ticket,
                                   const CallOptions& options) {
  return call<void>(target_of(box),
                    request::Start{.terms = {.ticket = ticket}, .fail_if_replaced = true},
                    queued_call(options), mapping([](const StartResult& /*started*/) {}));
}

Pending<ExecResult> wait_under(const Sandbox& box, std::uint64_t ticket, Pid pid,
                               std::optional<Duration> timeout) {
  return call(target_of(box), request::Wait{pid, timeout, {.ticket = ticket}});
}

void cancel_ticket(const Sandbox& box, std::uint64_t ticket) {
  notify(*target_of(box), request::Cancel{ticket});
}

}  // namespace hutch::detail
