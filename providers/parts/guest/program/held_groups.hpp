#pragma once

#include <sys/types.h>

#include <vector>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/guest/protocol.hpp>

namespace hutch::guest {

/// Has this process, which must have one thread, join a cgroup through each file. Sets errno.
bool join_groups(const std::vector<Fd>& entrances);

/// The guest's side of `Groups`.
class HeldGroups {
 public:
  HeldGroups() = default;
  HeldGroups(const Configure& configure, std::vector<Fd> attached);

  /// As `fork`. The child may be in its groups already.
  pid_t fork_subreaper();

  /// For that child: joins what it has yet to, and closes the rest. Returns the entrances that each
  /// command must pass, and sets `error` on failure.
  std::vector<Fd> settle_subreaper(int& error);

  /// Whether a pause has frozen the subreapers along with the commands.
  bool subreapers_are_frozen() const;

  /// Lets a process that has been killed die, though its group is frozen.
  void let_die(pid_t process) const;

  void thaw() const;

 private:
  bool is_frozen() const;

  std::vector<Fd> entrances_;
  bool per_command_ = false;
  bool born_inside_ = false;
  Fd directory_;
  Fd freezer_;
  Fd thawed_;
};

}  // namespace hutch::guest
