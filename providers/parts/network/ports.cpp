#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <map>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd_channel.hpp>
#include <hutch/providers/parts/network/loopback.hpp>
#include <hutch/providers/parts/network/peer_user.hpp>
#include <hutch/providers/parts/network/tunnel.hpp>
#include <hutch/providers/parts/open_streams.hpp>

namespace hutch {
namespace {

using net::Acceptor;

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
    HUTCH_TRY(net::check_socket_owners_known(listener));
    HUTCH_TRY(acceptor_->listen(std::move(listener),
                                net::tunnels_to(dial_, port, std::chrono::hours{24}),
                                net::peer_is_own_user));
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
