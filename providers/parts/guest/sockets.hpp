#pragma once

#include <utility>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>

namespace hutch::guest {

/// Two connected sockets that keep packets apart. The first does not block.
Result<std::pair<Fd, Fd>> make_packet_sockets();

/// Two connected stream sockets.
Result<std::pair<Fd, Fd>> make_stream_sockets();

/// Whether a descriptor from the guest is what it should be.
bool is_tcp_socket(const Fd& descriptor, int family);

}  // namespace hutch::guest
