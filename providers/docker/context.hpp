#pragma once

#include <string>

#include <hutch/messages/error.hpp>

namespace hutch::docker {

/// The engine of the context that the `docker` command would use: DOCKER_CONTEXT, or else the one
/// chosen with `docker context use`. Empty for the default context. One with TLS is refused.
Result<std::string> current_context_host();

}  // namespace hutch::docker
