#pragma once

#include <memory>

#include <caf/actor_system.hpp>

#include <hutch/actors/context.hpp>
#include <hutch/supervisor/stand_in.hpp>

namespace hutch::cluster {

/// Has the actor of a destroyed sandbox answer requests for it. It ends with its last handle.
SandboxActor spawn_tombstone(caf::actor_system& system, std::shared_ptr<ActorContext> context,
                             std::shared_ptr<const SessionRecord> record);

/// What a destroyed sandbox is said to support: everything, so that it answers `destroyed`.
Capabilities capabilities_of_remains();

}  // namespace hutch::cluster
