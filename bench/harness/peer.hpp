#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include <harness/bench.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <peer/protocol.hpp>

namespace hutch::bench {

/// The path of a program that was built beside this one, such as "hutch".
std::string built_program(std::string_view name);

/// A small process that runs programs and times them, from `posix_spawn` to the end of `waitpid`.
class Peer {
 public:
  /// If it cannot start, `run` says why. `program` may be another that speaks peer/protocol.hpp.
  explicit Peer(std::vector<std::string> program = {built_program("hutch-bench-peer")});
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer();

  /// Fails unless the program exits 0. Piped output is read to its end. `times` is at most 127.
  Result<Seconds> run(const std::vector<std::string>& argv,
                      PeerOutput output = PeerOutput::discarded, int times = 1) const;

  /// Calls `run`. It must not outlive this peer.
  Sampler sampler(std::vector<std::string> argv, PeerOutput output = PeerOutput::discarded) const;

 private:
  Fd socket_;
  pid_t pid_ = 0;
  int start_error_ = 0;
};

}  // namespace hutch::bench
