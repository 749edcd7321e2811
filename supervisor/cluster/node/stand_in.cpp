#include <hutch/actors/context.hpp>
#include <hutch/actors/sandbox.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/supervisor/cluster/node/stand_in.hpp>

namespace hutch::cluster {
namespace {

class Nobody final : public SandboxOwner {
 public:
  void on_recorded(std::shared_ptr<const SessionRecord> /*record*/) override {}
  void on_destroyed(std::string /*uid*/) override {}
  void on_released(std::string /*uid*/) override {}
  void on_left(std::string /*uid*/) override {}
  void on_ended(caf::actor_id /*id*/) override {}
  void adopt(CloneRequest /*clone_request*/, Done<SandboxRef> done) override {
    done(fail(Errc::destroyed, "The sandbox was destroyed"));
  }
};

}  // namespace

SandboxActor spawn_tombstone(caf::actor_system& system, std::shared_ptr<ActorContext> context,
                             std::shared_ptr<const SessionRecord> record) {
  return spawn_sandbox(system, {.context = std::move(context),
                                .owner = std::make_shared<Nobody>(),
                                .record = std::move(record),
                                .provider = {.capabilities = capabilities_of_remains()}});
}

Capabilities capabilities_of_remains() {
  return every_capability();
}

}  // namespace hutch::cluster
