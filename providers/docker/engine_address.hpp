#pragma once

#include <string>

#include <hutch/messages/error.hpp>
#include <hutch/providers/posix/fd.hpp>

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

/// `host`, or else DOCKER_HOST, or else the usual socket.
Result<EngineAddress> engine_address(std::string host);

/// A plain socket to the engine, for what libcurl cannot carry. It blocks.
Result<Fd> connect_to(const EngineAddress& address);

}  // namespace hutch::docker
