#include <hutch/messages/protocol/state_actor.hpp>

namespace hutch {

std::function<void(std::function<void()>)> Self::task_sender() const {
  return [address = actor_->address()](std::function<void()> run) {
    tell(address, PostedTask{std::move(run)});
  };
}

}  // namespace hutch
