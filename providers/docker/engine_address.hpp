#pragma once

#include <string>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>

namespace hutch::docker {

/// Where an engine listens.
struct EngineAddress {
  /// As the user wrote it, for messages.
  std::string text{};
  /// Either this, or a host and a port.
  std::string unix_socket{};
  std::string host{};
  std::string port{};
};

/// The engine of Docker's default context.
inline constexpr const char* usual_host = "unix:///var/run/docker.sock";

/// Reads `unix:///PATH` or `tcp://HOST:PORT`.
Result<EngineAddress> engine_address(std::string host);

/// A plain socket to the engine, for what libcurl cannot carry. It blocks.
Result<Fd> connect_to(const EngineAddress& address);

/// The engine of the context that the `docker` command would use: DOCKER_CONTEXT, or else the one
/// chosen with `docker context use`. Empty for the default context. One with TLS is refused.
Result<std::string> current_context_host();

}  // namespace hutch::docker
