#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include <hutch/providers/parts/network/pump.hpp>

namespace hutch::net {
namespace {

constexpr std::size_t pipe_bytes = std::size_t{256} << 10;

// Below this, a pipe costs more than it saves.
constexpr std::size_t bulk_bytes = std::size_t{16} << 10;

Flow flow_of_receiving(ssize_t count) {
  if (count < 0) {
    return errno == EAGAIN ? Flow::blocked : Flow::broken;
  }
  return count == 0 ? Flow::finished : Flow::moved;
}

// The reactor's thread blocks SIGPIPE, which splice has no flag against.
ssize_t splice(const Fd& from, const Fd& to, std::size_t count) {
  return ::splice(from.get(), nullptr, to.get(), nullptr, count, SPLICE_F_NONBLOCK);
}

}  // namespace

Flow Socket::receive() {
  std::array<char, 64 << 10> buffer;
  const auto count = ::recv(fd.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  const auto flow = flow_of_receiving(count);
  unread.append(buffer.data(), std::max<ssize_t>(count, 0));
  return flow;
}

void Socket::close() {
  watch.reset();
  fd.reset();
  unread = {};
}

Flow Pump::run(Socket& from, const Socket& to) {
  for (int steps = 0; steps < 8 && !ending_; ++steps) {
    const auto flow = step(from, to);
    if (flow == Flow::blocked) {
      return flow;
    }
    if (flow != Flow::moved) {
      ending_ = flow;
    }
  }
  return ending_.value_or(Flow::moved);
}

Flow Pump::step(Socket& from, const Socket& to) {
  if (!out_.empty() || piped_ > 0) {
    return send(to);
  }
  if (body_.done()) {
    return Flow::finished;
  }
  if (!from.unread.empty()) {
    const auto count = body_.take(from.unread);
    if (!count) {
      return Flow::broken;
    }
    out_ = from.unread.substr(0, *count);
    from.unread.erase(0, *count);
    return Flow::moved;
  }
  const auto flow = fill(from);
  if (flow != Flow::finished) {
    return flow;
  }
  if (!body_.ends_at_close()) {
    return Flow::broken;
  }
  ::shutdown(to.fd.get(), SHUT_WR);
  return Flow::finished;
}

Flow Pump::send(const Socket& to) {
  const auto count =
      piped_ > 0 ? splice(pipe_out_, to.fd, piped_)
                 : ::send(to.fd.get(), out_.data(), out_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0) {
    return errno == EAGAIN ? Flow::blocked : Flow::refused;
  }
  if (piped_ > 0) {
    piped_ -= count;
  } else {
    out_.erase(0, count);
  }
  sent_ += count;
  return Flow::moved;
}

Flow Pump::fill(Socket& from) {
  if (!pipe_in_ || body_.opaque() < bulk_bytes) {
    const auto flow = from.receive();
    if (!pipe_in_ && from.unread.size() >= bulk_bytes) {
      open_pipe();
    }
    return flow;
  }
  const auto count = splice(from.fd, pipe_in_, std::min<std::uint64_t>(body_.opaque(), pipe_bytes));
  if (count > 0) {
    piped_ = count;
    body_.skip(count);
  }
  return flow_of_receiving(count);
}

// Without a pipe, copying goes on.
void Pump::open_pipe() {
  if (std::array<int, 2> ends{}; ::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) == 0) {
    pipe_out_.reset(ends[0]);
    pipe_in_.reset(ends[1]);
    ::fcntl(pipe_in_.get(), F_SETPIPE_SZ, static_cast<int>(pipe_bytes));
  }
}

}  // namespace hutch::net
