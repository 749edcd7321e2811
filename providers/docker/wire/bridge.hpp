#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>

#include <hutch/platform/channel.hpp>
#include <hutch/providers/docker/wire/frames.hpp>

namespace hutch::docker {

/// Joins local sockets to sockets at the other end of the stream, with flow control for each, so
/// that a stalled one holds up nothing else. Only the reactor's thread uses it.
class Bridges {
 public:
  explicit Bridges(std::function<void(const Frame&)> send) : send_(std::move(send)) {}
  Bridges(const Bridges&) = delete;
  Bridges& operator=(const Bridges&) = delete;
  ~Bridges() { close_all(); }

  void open(std::uint64_t id, std::shared_ptr<Channel> socket);

  /// Takes a `bridge_` frame. A peer that oversteps its window loses that bridge.
  void receive(const Frame& frame);

  void close_all();

 private:
  /// How many frames of data may be under way in each direction.
  static constexpr std::size_t window = 4;

  struct Bridge {
    std::uint64_t id = 0;
    std::shared_ptr<Channel> socket{};
    std::size_t untaken = 0;
    bool reading = false;
    bool read_all = false;
    /// An empty item marks the end of the stream.
    std::deque<Bytes> unwritten{};
    bool written_all = false;
  };

  void read(const std::shared_ptr<Bridge>& bridge);
  void write(const std::shared_ptr<Bridge>& bridge);
  void close(Bridge& bridge);
  void abort(Bridge& bridge);

  std::function<void(const Frame&)> send_;
  std::map<std::uint64_t, std::shared_ptr<Bridge>> bridges_;
};

}  // namespace hutch::docker
