#pragma once

#include <cstddef>
#include <cstdint>

// One packet each way. A request is a `PeerOutput`, a byte that says how many times to run the
// command, and then its arguments, which each end in NUL.
namespace hutch::bench {

inline constexpr std::size_t max_peer_request_bytes = std::size_t{64} << 10;

/// Where the stdout of a peer's program goes.
enum class PeerOutput : char { discarded, piped };

struct PeerReply {
  /// Why the program could not be started, or 0.
  int error = 0;
  int wait_status = 0;
  std::int64_t nanoseconds = 0;
};

}  // namespace hutch::bench
