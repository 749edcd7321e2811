#include <fcntl.h>
#include <poll.h>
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

Result<Received> await_packet(const Fd& socket, std::span<char> buffer,
                              const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    pollfd readable{.fd = socket.get(), .events = POLLIN, .revents = 0};
    ::poll(&readable, 1, static_cast<int>(stop_check_interval.count()));
    auto received = receive_packet(socket.get(), buffer);
    if (received.state == Received::State::message) {
      return received;
    }
    if (received.state == Received::State::ended) {
      return fail(Errc::internal, "The sandbox's guest ended before it was ready");
    }
  }
  return fail(Errc::cancelled, "The sandbox's start was called off");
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
