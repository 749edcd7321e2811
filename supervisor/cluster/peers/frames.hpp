#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include <hutch/messages/error.hpp>

// How requests and replies share a connection. One that is large goes in pieces, which take turns
// with those of the others, and of which only a window's worth is on its way at a time. So a small
// one, which goes at once, has at most that much ahead of it.

namespace hutch::cluster {

inline constexpr std::size_t small_parcel_bytes = std::size_t{8} << 10;
inline constexpr std::size_t piece_bytes = std::size_t{64} << 10;
inline constexpr std::size_t window_bytes = std::size_t{512} << 10;
inline constexpr std::size_t max_parcel_bytes = std::size_t{1} << 30;
/// The most that waits to be sent on one connection, and the most that is half received.
inline constexpr std::size_t max_waiting_bytes = std::size_t{2} << 30;

enum class Kind : std::uint8_t {
  hello,    ///< The caller's first parcel: `number` is its version, and `bytes` its id.
  credit,   ///< `number` bytes of the window have arrived.
  request,  ///< `number` pairs it with its answer or error.
  answer,
  error,
};

/// A whole request or reply, or what one connection says to the other.
struct Parcel {
  Kind kind = Kind::request;
  std::uint64_t number = 0;
  /// Parcels in one lane keep their order.
  std::uint64_t lane = 0;
  std::string bytes{};
};

/// One CAF message: a parcel with all of its bytes, or with the next of them.
struct Frame {
  Parcel piece{};
  std::uint64_t whole_size = 0;
};

/// Cuts outgoing parcels into frames, and puts incoming frames together again.
class Framer {
 public:
  explicit Framer(std::function<void(Frame)> transmit) : transmit_(std::move(transmit)) {}

  /// Fails with `resource_exhausted`, having sent nothing, if that would pass a bound.
  Result<void> send(Parcel parcel);

  /// The parcel that a frame completes, if any. Fails if the other end has broken the rules.
  Result<std::optional<Parcel>> receive(Frame frame);

 private:
  struct Leaving {
    Parcel parcel{};
    std::size_t sent = 0;
  };

  void pump();
  Result<std::optional<Parcel>> assemble(Frame frame);

  std::function<void(Frame)> transmit_;

  std::unordered_map<std::uint64_t, std::deque<Leaving>> lanes_;
  std::deque<std::uint64_t> turns_;
  std::size_t leaving_bytes_ = 0;
  std::size_t in_flight_ = 0;

  std::unordered_map<std::uint64_t, Frame> arriving_;
  std::size_t arriving_bytes_ = 0;
};

}  // namespace hutch::cluster
