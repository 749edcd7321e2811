#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/network/relay.hpp>

namespace hutch::net {

void Relay::start(Fd client) {
  if (!attach(client_, std::move(client))) {
    end();
    return;
  }
  begin();
}

void Relay::advance() {
  if (ended_ || step() == Next::wait || std::exchange(posted_, true)) {
    return;
  }
  // Other connections get their turn first.
  acceptor_.post([weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->posted_ = false;
      self->advance();
    }
  });
}

Relay::Next Relay::end() {
  ended_ = true;
  acceptor_.forget(shared_from_this());
  return Next::wait;
}

Result<void> Relay::attach(Socket& socket, Fd fd) {
  const int on = 1;
  ::setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::fcntl(fd.get(), F_SETFL, O_NONBLOCK);
  auto on_ready = [weak = weak_from_this()](std::uint32_t) {
    if (const auto self = weak.lock()) {
      self->advance();
    }
  };
  constexpr std::uint32_t any_change = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET;
  HUTCH_LET(watch, acceptor_.services().reactor().watch(fd.get(), any_change, on_ready));
  socket.close();
  socket.fd = std::move(fd);
  socket.watch = std::move(watch);
  return {};
}

void Relay::allow_time(Duration time) {
  due_ = deadline_after(time);
  set_timer();
}

void Relay::set_timer() {
  timer_ = acceptor_.services().reactor().at(due_, [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (self && Deadline::clock::now() < self->due_) {
      self->set_timer();
    } else if (self) {
      self->time_out();
      self->advance();
    }
  });
}

void Relay::dial(const Dialer& dialer, std::uint16_t port, std::function<void(Result<void>)> then) {
  acceptor_.run_blocking(weak_from_this(), [=, this](const std::stop_token& stop) -> Reactor::Task {
    const auto dialed = std::make_shared<Result<Fd>>(dialer(port, stop));
    return [=, this] {
      then(*dialed ? attach(server_, std::move(**dialed)) : Failure{dialed->error()});
      advance();
    };
  });
}

void Relay::open_tunnel(std::string greeting) {
  upload_ = Pump{{}, Framing::until_close()};
  download_ = Pump{std::move(greeting), Framing::until_close()};
  allow_time(idle_time_);
}

// A side that takes no more may still have sent something, so the other direction runs to its end.
Relay::Next Relay::step_tunnel() {
  const auto up = run(upload_, client_, server_);
  const auto down = run(download_, server_, client_);
  if (up == Flow::broken || down == Flow::broken) {
    return end();
  }
  if (up == Flow::moved || down == Flow::moved) {
    return Next::again;
  }
  return up == Flow::blocked || down == Flow::blocked ? Next::wait : end();
}

Flow Relay::run(Pump& pump, Socket& from, const Socket& to) {
  const auto before = pump.sent();
  const auto flow = pump.run(from, to);
  if (pump.sent() != before) {
    due_ = deadline_after(idle_time_);
  }
  return flow;
}

}  // namespace hutch::net
