#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace hutch {

class Services;

/// Follows how much is written to the state directory's disk, by its free space. That costs one
/// system call for all sandboxes, and tells each when it could have used up its room. Thread-safe.
class DiskGauge {
 public:
  explicit DiskGauge(Services& services);

  /// The sum of all falls in the free space that it has seen, this moment's included.
  std::uint64_t read();

  /// Calls `ring` once, on the reactor, when the reading has passed `level`. An owner has one alarm
  /// at most, which this replaces.
  void set_alarm(const void* owner, std::uint64_t level, std::function<void()> ring);
  void clear_alarm(const void* owner);

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace hutch
