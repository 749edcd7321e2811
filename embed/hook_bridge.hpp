#pragma once

#include <memory>

#include <hutch/actors/definition.hpp>
#include <hutch/embed/link.hpp>
#include <hutch/embed/sandbox.hpp>

namespace hutch::detail {

/// An application's hook in the actors' terms. Only this library installs hooks in a `Runtime`'s
/// sandboxes, so `hook_in` can always get it back.
ActorHook to_actor_hook(const std::shared_ptr<RuntimeLink>& link, Hook hook);
Hook hook_in(const ActorHook& hook);

}  // namespace hutch::detail
