#include <hutch/providers/parts/network/relay.hpp>
#include <hutch/providers/parts/network/tunnel.hpp>

namespace hutch::net {
namespace {

class Tunnel final : public Relay {
 public:
  Tunnel(Acceptor& acceptor, Dialer dialer, std::uint16_t port, Duration idle_time)
      : Relay(acceptor, idle_time), dialer_(std::move(dialer)), port_(port) {}

 private:
  void begin() override {
    dial(dialer_, port_, [this](const Result<void>& dialed) {
      if (dialed) {
        open_tunnel();
      } else {
        end();
      }
    });
  }

  Next step() override { return server_.fd ? step_tunnel() : Next::wait; }

  Dialer dialer_;
  std::uint16_t port_;
};

}  // namespace

Acceptor::Factory tunnels_to(Dialer dial, std::uint16_t port, Duration idle_time) {
  return [dial = std::move(dial), port, idle_time](Acceptor& acceptor) {
    return std::make_shared<Tunnel>(acceptor, dial, port, idle_time);
  };
}

}  // namespace hutch::net
