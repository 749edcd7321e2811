#pragma once

#include <functional>
#include <memory>
#include <string>

#include <caf/actor_control_block.hpp>
#include <caf/fwd.hpp>

#include <hutch/supervisor/cluster/peers/frames.hpp>
#include <hutch/supervisor/cluster/peers/greeting.hpp>
#include <hutch/supervisor/cluster/peers/tls/tls_stream.hpp>

namespace hutch::cluster {

/// One connection that speaks CAF's protocol. It lives on the thread of CAF's multiplexer.
///
/// Each has a broker of its own. A shared one would merge two nodes' connections to each other,
/// route through third nodes, and confuse a node's new connection with its last.
class Connection {
 public:
  /// None of these may destroy the connection, and none is called once it is being destroyed.
  struct Events {
    /// The other end has said who it is. A caller's greeting is empty.
    std::function<void(const Greeting&)> on_open{};
    std::function<void(Frame)> on_frame{};
    /// Takes what is not a frame, from an application.
    std::function<void(caf::mailbox_element_ptr)> on_other{};
    std::function<void(const std::string& reason)> on_end{};
  };

  /// The end that accepted has a `greeting`, and speaks first.
  Connection(caf::actor_system& system, std::shared_ptr<TlsStream> stream, const Greeting* greeting,
             Events events);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// The caller can send once it is open, and the other end once it has had a frame.
  void send(Frame frame) const;
  void send_heartbeat() const;

  /// Whether any bytes have come since this was last asked.
  bool take_heard() const;

 private:
  class Broker;
  class Port;

  Broker& broker() const;

  caf::strong_actor_ptr broker_;
};

}  // namespace hutch::cluster
