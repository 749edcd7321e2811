#pragma once

#include <string>
#include <string_view>

#include <caf/fwd.hpp>
#include <caf/message.hpp>

#include <hutch/messages/error.hpp>

// A whole message as bytes, so that it can be sent in pieces. CAF's own way drops the error of a
// message that it fails to write or read, and goes on with an empty one.

namespace hutch::cluster {

/// Needs no actor system, so it is safe on any thread at any time.
Result<std::string> encode(const caf::message& message);

/// Refuses bytes that are cut short, or have any to spare. A message whose id this release does
/// not know is `feature_not_supported`.
Result<caf::message> decode(const caf::actor_system& system, std::string_view bytes);

}  // namespace hutch::cluster
