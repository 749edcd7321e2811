#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <hutch/providers/parts/network/acceptor.hpp>
#include <hutch/providers/parts/network/ports.hpp>
#include <hutch/providers/parts/network/pump.hpp>

namespace hutch::net {

/// One accepted connection, and the one to a server that it is joined to. It lives on the
/// reactor's thread, and takes steps whenever either socket changes.
class Relay : public std::enable_shared_from_this<Relay> {
 public:
  Relay(Acceptor& acceptor, Duration idle_time) : acceptor_(acceptor), idle_time_(idle_time) {}
  virtual ~Relay() = default;

  void start(Fd client);

  /// Is called when the rules have changed.
  virtual void review() {}

 protected:
  enum class Next : bool { wait, again };

  virtual void begin() = 0;
  virtual Next step() = 0;
  virtual void time_out() { end(); }

  void advance();
  Next end();
  Result<void> attach(Socket& socket, Fd fd);

  /// Replaces the time at which `time_out` is called.
  void allow_time(Duration time);

  /// Connects `server_` to the sandbox's own port, calls `then` and takes steps.
  void dial(const Dialer& dialer, std::uint16_t port, std::function<void(Result<void>)> then);

  /// Sets the pumps to pass everything both ways, after `greeting` to the client.
  void open_tunnel(std::string greeting = {});
  Next step_tunnel();

  /// Runs a pump. Traffic puts off the time-out by the idle time.
  Flow run(Pump& pump, Socket& from, const Socket& to);

  Acceptor& acceptor_;
  Duration idle_time_;
  Socket client_;
  Socket server_;
  Pump upload_;
  Pump download_;

 private:
  void set_timer();

  bool ended_ = false;
  bool posted_ = false;
  Deadline due_{};
  Reactor::Timer timer_;
};

}  // namespace hutch::net
