#pragma once

#include <chrono>
#include <filesystem>
#include <string_view>

#include <caf/fwd.hpp>

#include <hutch/messages/protocol/wire.hpp>

namespace hutch {

/// Prepares an application's actor system to reach a cluster: it loads CAF's I/O and OpenSSL
/// modules, adds Hutch's messages, and uses the directory that `hutch cluster certs` made.
Result<void> configure_remote(caf::actor_system_config& config,
                              const std::filesystem::path& certificates);

/// The cluster's supervisor, through the node that listens for peers at "HOST:PORT". Blocks.
///
/// It and its sandboxes go down with `remote_link_unreachable` when the connection ends, and stay
/// down: call this again. CAF then answers no request, so give each a timeout or monitor the actor.
Result<SupervisorActor> remote_supervisor(caf::actor_system& system, std::string_view address,
                                          Duration timeout = std::chrono::seconds{5});

}  // namespace hutch
