#pragma once

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>

namespace hutch::net {

/// Whether the other end of an accepted IPv4 loopback connection is a socket of this process's
/// user. It is false too if the kernel no longer knows, as for some sockets that are closed.
bool peer_is_own_user(const Fd& connection);

/// Fails if the kernel cannot say who owns a socket, such as this listening one.
Result<void> check_socket_owners_known(const Fd& listener);

}  // namespace hutch::net
