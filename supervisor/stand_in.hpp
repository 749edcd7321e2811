#pragma once

#include <functional>
#include <memory>

#include <caf/actor_system.hpp>

#include <hutch/messages/protocol/reply.hpp>

namespace hutch {

using RequestSink = std::function<void(caf::message, std::shared_ptr<Promise>)>;

/// A handle like a sandbox's own, whose requests go to `sink` on their sender's thread. It has no
/// mailbox, and may outlive its system.
SandboxActor make_stand_in(caf::actor_system& system, RequestSink sink);

bool is_stand_in(const SandboxActor& actor);

/// What a sandbox without its provider is said to support, so that it answers with the true reason.
Capabilities every_capability();

}  // namespace hutch
