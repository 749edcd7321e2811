#include <fcntl.h>
#include <sys/socket.h>

#include <array>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/guest/sockets.hpp>

namespace hutch::guest {
namespace {

Result<std::pair<Fd, Fd>> make_sockets(int type) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return system_failure(errno, "Cannot make a socket to the sandbox");
  }
  return std::pair{Fd{ends[0]}, Fd{ends[1]}};
}

}  // namespace

Result<std::pair<Fd, Fd>> make_packet_sockets() {
  auto sockets = make_sockets(SOCK_SEQPACKET);
  if (sockets && ::fcntl(sockets->first.get(), F_SETFL, O_NONBLOCK) != 0) {
    return system_failure(errno, "Cannot set up a socket to the sandbox");
  }
  return sockets;
}

Result<std::pair<Fd, Fd>> make_stream_sockets() {
  return make_sockets(SOCK_STREAM);
}

bool is_tcp_socket(const Fd& descriptor, int family) {
  const auto has = [&](int option, int expected) {
    int value = -1;
    socklen_t size = sizeof value;
    return ::getsockopt(descriptor.get(), SOL_SOCKET, option, &value, &size) == 0 &&
           value == expected;
  };
  return has(SO_DOMAIN, family) && has(SO_TYPE, SOCK_STREAM);
}

}  // namespace hutch::guest
