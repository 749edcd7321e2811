#pragma once

#include <string_view>

#include <hutch/messages/error.hpp>
#include <hutch/providers/parts/guest/protocol.hpp>

namespace hutch {

/// Whether AppArmor keeps user namespaces from programs that have no profile, as on Ubuntu.
bool apparmor_restricts_namespaces();

/// Names the cause and the cure for a step of a sandbox's set-up that has failed.
Failure explain(const guest::Refused& refused, std::string_view action, bool apparmor_restricts);

}  // namespace hutch
