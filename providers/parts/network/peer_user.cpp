#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <optional>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/network/peer_user.hpp>

namespace hutch::net {
namespace {

std::optional<sockaddr_in> address_of(const Fd& socket, decltype(::getsockname)* ask) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  if (ask(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    return std::nullopt;
  }
  return address;
}

// With this, a socket that is bound to the loopback device is found as well as one that is not.
constexpr unsigned loopback_index = 1;

// Asks the kernel for the TCP socket that has these two ends. See sock_diag(7).
std::optional<inet_diag_msg> find_socket(const sockaddr_in& local, const sockaddr_in& remote) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 wanted;
  } request{};
  request.header.nlmsg_len = sizeof request;
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST;
  request.wanted.sdiag_family = AF_INET;
  request.wanted.sdiag_protocol = IPPROTO_TCP;
  request.wanted.id = {.idiag_sport = local.sin_port,
                       .idiag_dport = remote.sin_port,
                       .idiag_src = {local.sin_addr.s_addr},
                       .idiag_dst = {remote.sin_addr.s_addr},
                       .idiag_if = loopback_index,
                       .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  struct {
    nlmsghdr header;
    inet_diag_msg found;
  } reply{};
  // The kernel answers within the call that sends, so nothing here waits.
  const Fd kernel{::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)};
  const bool answered = ::send(kernel.get(), &request, sizeof request, 0) == sizeof request &&
                        ::recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply &&
                        reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  // Where there is no such connection, the kernel offers any listener on the same port.
  if (!answered || reply.found.id.idiag_dport != remote.sin_port) {
    return std::nullopt;
  }
  return reply.found;
}

}  // namespace

bool peer_is_own_user(const Fd& connection) {
  const auto here = address_of(connection, ::getsockname);
  const auto there = address_of(connection, ::getpeername);
  const auto peer = here && there ? find_socket(*there, *here) : std::nullopt;
  // A closed socket has no inode, and the kernel may then name root whoever made it.
  return peer && peer->idiag_uid == ::geteuid() && (peer->idiag_inode != 0 || peer->idiag_uid != 0);
}

Result<void> check_socket_owners_known(const Fd& listener) {
  if (const auto here = address_of(listener, ::getsockname); here && find_socket(*here, {})) {
    return {};
  }
  return fail(Errc::isolation_unavailable,
              "Cannot keep other users from the port's URL, because the kernel does not say who "
              "connects. Load its tcp_diag module and allow netlink sockets, or use `connect`");
}

}  // namespace hutch::net
