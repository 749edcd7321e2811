#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <map>
#include <optional>

#include <hutch/messages/error.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/fd_channel.hpp>
#include <hutch/providers/parts/network/loopback.hpp>
#include <hutch/providers/parts/network/relay.hpp>
#include <hutch/providers/parts/open_streams.hpp>

namespace hutch {
namespace {

using net::Acceptor;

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

/// Whether the other end of an accepted IPv4 loopback connection is a socket of this process's
/// user. It is false too if the kernel no longer knows, as for some sockets that are closed.
bool peer_is_own_user(const Fd& connection) {
  const auto here = address_of(connection, ::getsockname);
  const auto there = address_of(connection, ::getpeername);
  const auto peer = here && there ? find_socket(*there, *here) : std::nullopt;
  // A closed socket has no inode, and the kernel may then name root whoever made it.
  return peer && peer->idiag_uid == ::geteuid() && (peer->idiag_inode != 0 || peer->idiag_uid != 0);
}

/// Fails if the kernel cannot say who owns a socket, such as this listening one.
Result<void> check_socket_owners_known(const Fd& listener) {
  if (const auto here = address_of(listener, ::getsockname); here && find_socket(*here, {})) {
    return {};
  }
  return fail(Errc::isolation_unavailable,
              "Cannot keep other users from the port's URL, because the kernel does not say who "
              "connects. Load its tcp_diag module and allow netlink sockets, or use `connect`");
}

Result<void> check_port(std::uint16_t port) {
  if (port == 0) {
    return fail(Errc::invalid_argument, "A port is a number from 1 to 65535");
  }
  return {};
}

class DialedPorts final : public ClosablePorts {
 public:
  DialedPorts(Services& services, Dialer dial)
      : dial_(std::move(dial)),
        acceptor_(std::make_shared<Acceptor>(services, max_port_connections)) {}
  ~DialedPorts() override { close(); }

  Result<std::shared_ptr<Channel>> connect(std::uint16_t port,
                                           const std::stop_token& stop) override {
    HUTCH_TRY(check_port(port));
    if (acceptor_->closing().stop_requested()) {
      return run_ended();
    }
    const EitherStop either{stop, acceptor_->closing()};
    HUTCH_LET(socket, dial_(port, either.token()));
    const int on = 1;
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    HUTCH_LET(channel, fd_channel(acceptor_->services().reactor(), std::move(socket)));
    return channels_.add(std::move(channel));
  }

  Result<std::string> url(std::uint16_t port, const std::stop_token& /*stop*/) override {
    HUTCH_TRY(check_port(port));
    const std::scoped_lock lock{mutex_};
    if (acceptor_->closing().stop_requested()) {
      return run_ended();
    }
    if (!host_ports_.contains(port)) {
      HUTCH_TRY(forward(port));
    }
    return fmt::format("http://127.0.0.1:{}", host_ports_.at(port));
  }

  void close() override {
    acceptor_->close();
    channels_.close();
  }

 private:
  Result<void> forward(std::uint16_t port) {
    if (host_ports_.size() == max_port_urls) {
      return fail(Errc::resource_exhausted, "{} ports of the sandbox have a URL already",
                  max_port_urls);
    }
    HUTCH_LET(socket, open_tcp_socket(AF_INET));
    HUTCH_LET(listener, listen_on_loopback(std::move(socket), 0));
    const auto host_port = port_of(listener);
    HUTCH_TRY(check_socket_owners_known(listener));
    HUTCH_TRY(acceptor_->listen(std::move(listener),
                                net::tunnels_to(dial_, port, std::chrono::hours{24}),
                                peer_is_own_user));
    host_ports_.emplace(port, host_port);
    return {};
  }

  Dialer dial_;
  std::shared_ptr<Acceptor> acceptor_;
  OpenStreams channels_{max_port_connections};
  std::mutex mutex_;
  std::map<std::uint16_t, std::uint16_t> host_ports_;
};

}  // namespace

std::shared_ptr<ClosablePorts> dialed_ports(Services& services, Dialer dial) {
  return std::make_shared<DialedPorts>(services, std::move(dial));
}

}  // namespace hutch
