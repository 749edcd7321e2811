#include <caf/actor_config.hpp>
#include <caf/make_actor.hpp>
#include <caf/monitorable_actor.hpp>
#include <caf/system_messages.hpp>

#include <hutch/actors/context.hpp>
#include <hutch/actors/sandbox.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/supervisor/cluster/node/stand_in.hpp>

namespace hutch::cluster {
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

class Nobody final : public SandboxOwner {
 public:
  void on_recorded(std::shared_ptr<const SessionRecord> /*record*/) override {}
  void on_destroyed(std::string /*uid*/) override {}
  void on_released(std::string /*uid*/) override {}
  void on_left(std::string /*uid*/) override {}
  void on_ended(caf::actor_id /*id*/) override {}
  void adopt(Offspring /*offspring*/, Done<SandboxRef> done) override {
    done(fail(Errc::destroyed, "The sandbox was destroyed"));
  }
};

}  // namespace

SandboxActor make_stand_in(caf::actor_system& system, RequestSink sink) {
  caf::actor_config config;
  return caf::actor_cast<SandboxActor>(caf::make_actor<StandIn, caf::strong_actor_ptr>(
      system.next_actor_id(), system.node(), &system, config, std::move(sink)));
}

SandboxActor spawn_remains(caf::actor_system& system, std::shared_ptr<ActorContext> context,
                           std::shared_ptr<const SessionRecord> record) {
  return spawn_sandbox(system, {.context = std::move(context),
                                .owner = std::make_shared<Nobody>(),
                                .record = std::move(record),
                                .provider = {.capabilities = capabilities_of_remains()}});
}

Capabilities capabilities_of_remains() {
  return {.commands = true,
          .processes = true,
          .terminals = true,
          .files = true,
          .mounts = true,
          .checkpoints = true,
          .pause = true,
          .networking = true,
          .computer = true};
}

}  // namespace hutch::cluster
