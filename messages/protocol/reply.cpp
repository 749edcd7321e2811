#include <hutch/messages/protocol/reply.hpp>

namespace hutch {

Promise::Promise(caf::strong_actor_ptr self, caf::mailbox_element& request)
    : self_(std::move(self)),
      caller_(request.sender),
      stages_(std::move(request.stages)),
      id_(request.mid) {
  request.mid.mark_as_answered();
}

Promise::~Promise() {
  refuse({Errc::sandbox_lost, "The actor ended before it could answer"});
}

void Promise::deliver(caf::message reply) {
  if (!stages_.empty()) {
    const auto next = std::move(stages_.back());
    stages_.pop_back();
    forward(next, std::move(reply));
  } else if (const auto caller = std::exchange(caller_, nullptr)) {
    caller->enqueue(std::move(self_), id_.response_id(), std::move(reply), nullptr);
  }
}

void Promise::refuse(Error error) {
  if (pending()) {
    stages_.clear();
    deliver(caf::make_message(to_caf_error(std::move(error))));
  }
}

void Promise::forward(const caf::strong_actor_ptr& receiver, caf::message request) {
  auto element = caf::make_mailbox_element(std::exchange(caller_, nullptr), id_,
                                           std::exchange(stages_, {}), std::move(request));
  receiver->enqueue(std::move(element), nullptr);
}

void tell_message(const caf::strong_actor_ptr& receiver, caf::message message) {
  if (receiver) {
    receiver->enqueue(nullptr, caf::make_message_id(), std::move(message), nullptr);
  }
}

}  // namespace hutch
