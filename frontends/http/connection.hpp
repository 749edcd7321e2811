#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include <hutch/frontends/http/transport.hpp>

namespace hutch::http {

/// A socket with bounded buffers both ways. It reads ahead, and so notices a client that leaves.
class Connection {
 public:
  enum class Arrival : std::uint8_t { data, end, too_late };

  Connection(std::shared_ptr<Socket> socket, Duration reply_stall_time);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { socket_->close(); }

  /// The bytes that were received and that the caller has not yet removed.
  std::string& inbox() { return inbox_; }

  /// Waits until the inbox has grown.
  Task<Arrival> receive(std::optional<Duration> limit);

  /// What is appended here is sent on the loop's next turn.
  std::string& outbox();

  /// Waits until the outbox is short. False if the connection is broken.
  Task<bool> make_room();

  /// Sends the rest and lets the client read it: closing with input unread would reset the
  /// connection, and lose the reply.
  Task<> wind_down();

  std::stop_token left() const { return left_.get_token(); }

 private:
  Task<> read_all_along();
  Task<> write_all_along();

  std::shared_ptr<Socket> socket_;
  Duration reply_stall_time_;
  std::string inbox_;
  std::string outbox_;
  std::uint64_t arrivals_ = 0;
  bool ended_ = false;
  bool writing_ = false;
  bool broken_ = false;
  std::stop_source left_;
  Signal arrived_;
  Signal wanted_;
  Signal queued_;
  Signal sent_;
  Task<> reader_ = read_all_along();
  Task<> writer_ = write_all_along();
};

}  // namespace hutch::http
