#pragma once

#include <string_view>

#include <hutch/messages/error.hpp>
#include <hutch/providers/parts/guest/child_process.hpp>

// Bubblewrap's failures, put in words that name the cause and the cure.

namespace hutch::local {

/// Whether AppArmor keeps user namespaces from programs that have no profile, as on Ubuntu.
bool apparmor_restricts_namespaces();

/// For what bubblewrap printed before it gave up.
Failure explain_complaint(std::string_view complaint, bool apparmor_restricts);

/// For a bubblewrap at `program` that could not be started.
Failure explain_failure(const guest::SpawnFailure& failure, std::string_view program);

}  // namespace hutch::local
