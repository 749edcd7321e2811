#pragma once

#include <string_view>

#include <hutch/messages/error.hpp>
#include <hutch/providers/guest/child_process.hpp>

// Bubblewrap's failures, put in words that name the cause and the cure.

namespace hutch::local {

/// The settings by which systems forbid user namespaces.
struct NamespacePolicy {
  bool apparmor_restricts = false;
  bool none_allowed = false;
};

NamespacePolicy read_namespace_policy();

/// For what bubblewrap printed before it gave up.
Failure explain_complaint(std::string_view complaint, const NamespacePolicy& policy);

/// For a bubblewrap at `program` that could not be started.
Failure explain_failure(const guest::SpawnFailure& failure, std::string_view program);

}  // namespace hutch::local
