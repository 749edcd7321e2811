#include <hutch/messages/protocol/shell.hpp>

namespace hutch {

std::function<void(std::function<void()>)> Self::chore_sender() const {
  return [address = actor_->address()](std::function<void()> run) {
    tell(address, Chore{std::move(run)});
  };
}

}  // namespace hutch
