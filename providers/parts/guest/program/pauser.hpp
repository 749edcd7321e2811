#pragma once

#include <set>
#include <vector>

#include <hutch/providers/parts/guest/program/process_table.hpp>

namespace hutch::guest {

/// Pauses processes with SIGSTOP, where no cgroup can freeze them. Parents stop before their
/// children and go on after them, so that a shell with job control never sees a job stop.
class Pauser {
 public:
  /// Stops the next generation. Call it with fresh lists until it says that nothing runs.
  bool advance(const std::vector<Process>& processes);

  /// Continues what `advance` stopped. What was stopped before stays so.
  void resume(const std::vector<Process>& processes);

 private:
  bool is_halted(const Process& process) const;

  std::vector<pid_t> order_;
  std::set<pid_t> signalled_;
  bool was_quiet_ = false;
};

}  // namespace hutch::guest
