#pragma once

#include <string>
#include <vector>

namespace hutch::guest {

/// A cgroup hierarchy that programs look at, under /sys/fs/cgroup, to learn their limits.
struct ShownHierarchy {
  /// As in /proc/self/cgroup, such as "cpu,cpuacct". Empty for v2.
  std::string controllers{};
  /// Whether the sandbox has a group of its own there. If not, the hierarchy looks empty.
  bool has_group = true;
};

/// What a guest needs of its sandbox's cgroups. The descriptors are borrowed; -1 is none.
struct Groups {
  /// A process with one thread joins by writing "0" to each of these. There are at most six.
  std::vector<int> entrances{};
  /// Whether each command joins, so that a limit counts commands alone. Otherwise each subreaper
  /// does, and its commands inherit the groups at no cost.
  bool per_command = false;
  /// On v2, the directory of the one group. A subreaper that is born there skips a global lock.
  int directory = -1;
  /// `freezer.state` or `cgroup.freeze`, which the guest reads, and thaws before it exits.
  int freezer = -1;
  /// On v1 a frozen process does not die. So the guest moves those that it kills out, through this
  /// `cgroup.procs` of a group that is never frozen.
  int thawed = -1;
  /// Empty unless there is a limit on memory or CPUs.
  std::vector<ShownHierarchy> shown{};
};

}  // namespace hutch::guest
