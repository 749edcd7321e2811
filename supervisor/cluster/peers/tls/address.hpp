#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/platform/text/host_and_port.hpp>

namespace hutch::cluster {

/// Reads "HOST:PORT" or "[IPV6]:PORT". The host loses its brackets, and the port may be 0.
Result<HostAndPort> split_address(std::string_view address);

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof(sockaddr_storage);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }

  HostAndPort in_numbers() const;
};

/// What an address stands for, best first. Blocks while a name is looked up.
Result<std::vector<SocketAddress>> resolve(std::string_view address);

}  // namespace hutch::cluster
