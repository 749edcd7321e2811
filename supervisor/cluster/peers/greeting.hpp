#pragma once

#include <cstdint>
#include <set>
#include <string>

#include <hutch/messages/error.hpp>

namespace hutch::cluster {

/// What CAF's handshake says of the actor behind a port: the messages that it takes. A node adds
/// its id and its message version, so that both are known before any message is sent.
using Greeting = std::set<std::string>;

Greeting greeting_of(const std::string& node, std::uint32_t version);

/// Returns the node's id, or nothing if the greeting is not a node's.
std::string node_in(const Greeting& greeting);

/// An error's message is a clause about the other end, as is that of `check_version`.
Result<void> check_greeting(const Greeting& greeting, std::uint32_t own_version);

Result<void> check_version(std::uint64_t version, std::uint32_t own_version);

}  // namespace hutch::cluster
