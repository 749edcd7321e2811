#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include <hutch/providers/parts/fence_page.hpp>

namespace hutch::guest {

/// Holds every thread of every command in a ptrace stop. Unlike SIGSTOP, no sibling and no timer
/// can end that, and neither job control nor a pause notices it. What cannot be held is killed.
class Freezer {
 public:
  /// `is_helper` tells the guest's own children, which are left to run.
  explicit Freezer(std::function<bool(pid_t)> is_helper) : is_helper_(std::move(is_helper)) {}

  bool engaged() const { return began_.has_value(); }

  /// Whether nothing runs, and `advance` has nothing left to do.
  bool settled() const;

  /// Seizes what still runs. Call it every few milliseconds until it has settled. A new `deadline`
  /// unsettles it, since commands may have started before that passed.
  void advance(BootTime deadline);

  void thaw();

  /// Takes what `waitpid` said of a process that is no helper. Says whether that was a stop of its.
  bool on_status(pid_t thread, int status);

 private:
  struct Round {
    /// A thread was new, or may have been missed.
    bool changed = false;
    /// A thread has been seized and is still in the kernel, where it may be forking.
    bool waiting = false;
  };

  std::vector<pid_t> list_processes() const;
  void seize(pid_t process, pid_t thread, Round& round) const;
  bool kill_all_if_overdue();

  std::function<bool(pid_t)> is_helper_;
  BootTime deadline_{};
  std::optional<BootTime> began_;
  /// Since when every round has found a change.
  std::optional<BootTime> restless_since_;
  int quiet_rounds_ = 0;
  /// The threads that have stopped, each with the signal that it was about to receive, if any.
  std::map<pid_t, int> held_;
};

}  // namespace hutch::guest
