#pragma once

#include <span>
#include <stop_token>
#include <utility>

#include <hutch/messages/error.hpp>
#include <hutch/messages/time.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/guest/packets.hpp>

namespace hutch::guest {

/// Two connected sockets that keep packets apart. The first does not block.
Result<std::pair<Fd, Fd>> make_packet_sockets();

/// Two connected stream sockets.
Result<std::pair<Fd, Fd>> make_stream_sockets();

/// Waits end at once when their event comes. This is only how often they look at a stop token.
inline constexpr Duration stop_check_interval{50};

/// The next message from a guest that is being started. Its text lies in `buffer`.
Result<Received> await_packet(const Fd& socket, std::span<char> buffer,
                              const std::stop_token& stop);

/// Whether a descriptor from the guest is what it should be.
bool is_tcp_socket(const Fd& descriptor, int family);

}  // namespace hutch::guest
