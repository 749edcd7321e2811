#include <hutch/embed/call.hpp>
#include <hutch/embed/hook_bridge.hpp>

namespace hutch::detail {
namespace {

struct Bridge {
  std::shared_ptr<RuntimeLink> link;
  // Shared, so that a hook's own state lasts from one call to the next.
  std::shared_ptr<const Hook> hook;

  Result<void> operator()(const SandboxRef& ref, const HookCall& call) const {
    const CallbackScope scope{{.hook_of = &ref.uid, .hook_pass = call.pass}};
    const Sandbox sandbox{std::make_shared<const Target>(Target{link, ref, call.pass})};
    return (*hook)({sandbox, call.outcome, call.replaced, call.stop});
  }
};

}  // namespace

ActorHook to_actor_hook(const std::shared_ptr<RuntimeLink>& link, Hook hook) {
  if (!hook) {
    return nullptr;
  }
  return Bridge{link, std::make_shared<const Hook>(std::move(hook))};
}

Hook hook_in(const ActorHook& hook) {
  const auto* bridge = hook.target<Bridge>();
  return bridge == nullptr ? Hook{} : *bridge->hook;
}

}  // namespace hutch::detail
