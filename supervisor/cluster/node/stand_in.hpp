#pragma once

#include <functional>
#include <memory>

#include <caf/actor_system.hpp>

#include <hutch/actors/context.hpp>
#include <hutch/messages/protocol/reply.hpp>

namespace hutch::cluster {

using RequestSink = std::function<void(caf::message, std::shared_ptr<Promise>)>;

/// A handle like a sandbox's own, whose requests go to `sink` on their sender's thread. It has no
/// mailbox, and may outlive its system.
SandboxActor make_stand_in(caf::actor_system& system, RequestSink sink);

/// Has the actor of a destroyed sandbox answer requests for it. It ends with its last handle.
SandboxActor spawn_remains(caf::actor_system& system, std::shared_ptr<ActorContext> context,
                           std::shared_ptr<const SessionRecord> record);

/// What a destroyed sandbox is said to support: everything, so that it answers `destroyed`.
Capabilities capabilities_of_remains();

}  // namespace hutch::cluster
