#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/guest/protocol.hpp>

namespace hutch::guest {

/// Sends one packet with copies of `attached`. Returns zero or an errno, and raises no SIGPIPE.
int send_packet(int socket, std::string_view packet, std::span<const int> attached = {});

struct Received {
  enum class State : std::uint8_t {
    message,
    nothing,  ///< None is waiting on a socket that does not block.
    ended,    ///< The peer is gone, or sent something that is no message.
  };

  State state = State::ended;
  Message message{};
  /// Lies in the buffer that was given.
  std::string_view text{};
  /// Fewer than were sent if this process is out of descriptors.
  std::vector<Fd> attached{};
};

Received receive_packet(int socket, std::span<char> buffer);

}  // namespace hutch::guest
