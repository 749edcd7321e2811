#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <hutch/providers/parts/limits/cgroup_layout.hpp>

namespace hutch {

/// Where this process is in each cgroup hierarchy, at one moment.
struct OwnCgroups {
  static Result<OwnCgroups> read();

  /// Its group for a controller, or with none its v2 group.
  Result<CgroupPlace> find(std::string_view controller) const;

  /// The text of /proc/self/cgroup.
  std::string membership{};
  MountTable mounts{};
};

/// This process's own group for a controller, as it is now.
Result<CgroupPlace> own_cgroup(std::string_view controller);

/// The group beneath which groups with this controller are made: `delegated`, or this process's own
/// if that is empty. On v2 it passes the controller down. It never moves a process.
Result<CgroupPlace> prepare_cgroup_parent(const OwnCgroups& own, std::string_view controller,
                                          const std::filesystem::path& delegated);

/// Gives the groups beneath the v2 group `parent` a controller.
Result<void> pass_controller_down(std::string_view controller, const std::filesystem::path& parent);

/// Writes a controller's part of `limits` in a group.
Result<void> apply_limit(std::string_view controller, const CgroupPlace& group,
                         const Limits& limits);

/// The error for a controller that this host cannot give to sandboxes.
Failure unenforceable(std::string_view controller, std::string_view cause, std::string_view cure);

}  // namespace hutch
