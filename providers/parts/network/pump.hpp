#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/reactor.hpp>
#include <hutch/providers/parts/network/framing.hpp>

namespace hutch::net {

enum class Flow : std::uint8_t {
  moved,     ///< There may be more to do at once.
  blocked,   ///< Nothing can be done until a socket is ready.
  finished,  ///< All has been passed on, or for a socket, its peer has sent all.
  refused,   ///< The receiver takes no more.
  broken,    ///< The sender failed, or ended too soon.
};

/// A non-blocking socket with what has been received and not yet used.
struct Socket {
  Fd fd{};
  Reactor::Watch watch{};
  std::string unread{};

  /// Adds up to 64 KiB to `unread`.
  Flow receive();
  void close();
};

/// Passes `head` and then one body to a socket. It holds at most 64 KiB of it, or 256 KiB in a
/// pipe, through which the kernel splices a large body without copying it.
class Pump {
 public:
  Pump() = default;
  Pump(std::string head, Framing body) : out_(std::move(head)), body_(body) {}

  /// Does a bounded amount of work, so that one connection cannot hold up the reactor.
  Flow run(Socket& from, const Socket& to);

  /// How many bytes it has passed on.
  std::uint64_t sent() const { return sent_; }

 private:
  Flow step(Socket& from, const Socket& to);
  Flow send(const Socket& to);
  Flow fill(Socket& from);
  void open_pipe();

  std::string out_;
  Framing body_ = Framing::of_length(0);
  Fd pipe_out_;
  Fd pipe_in_;
  std::size_t piped_ = 0;
  std::uint64_t sent_ = 0;
  std::optional<Flow> ending_;
};

}  // namespace hutch::net
