#include <caf/actor_config.hpp>
#include <caf/make_actor.hpp>
#include <caf/monitorable_actor.hpp>
#include <caf/system_messages.hpp>

#include <hutch/supervisor/stand_in.hpp>

namespace hutch {
namespace {

class StandIn final : public caf::monitorable_actor {
 public:
  StandIn(caf::actor_config& config, RequestSink sink)
      : monitorable_actor(config), sink_(std::move(sink)) {}

  void enqueue(caf::mailbox_element_ptr element, caf::execution_unit* /*host*/) override {
    // The sandbox is not its caller's to end by an exit message.
    if (element->mid.is_response() || element->content().match_elements<caf::exit_msg>()) {
      return;
    }
    auto promise = std::make_shared<Promise>(ctrl(), *element);
    sink_(element->move_content_to_message(), std::move(promise));
  }

 private:
  RequestSink sink_;
};

}  // namespace

SandboxActor make_stand_in(caf::actor_system& system, RequestSink sink) {
  caf::actor_config config;
  return caf::actor_cast<SandboxActor>(caf::make_actor<StandIn, caf::strong_actor_ptr>(
      system.next_actor_id(), system.node(), &system, config, std::move(sink)));
}

bool is_stand_in(const SandboxActor& actor) {
  return actor && dynamic_cast<StandIn*>(caf::actor_cast<caf::abstract_actor*>(actor)) != nullptr;
}

Capabilities every_capability() {
  return {.commands = true,
          .processes = true,
          .terminals = true,
          .files = true,
          .mounts = true,
          .checkpoints = true,
          .pause = true,
          .networking = true,
          .computer = true,
          .users = true};
}

}  // namespace hutch
