#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/workspace.hpp>
#include <hutch/platform/posix/mount_table.hpp>

// Where this process's cgroups are and what to write in them, as pure functions.

namespace hutch {

enum class CgroupVersion : std::uint8_t { v1 = 1, v2 };

/// A group in the hierarchy that has some controller.
struct CgroupPlace {
  CgroupVersion version = CgroupVersion::v2;
  std::filesystem::path directory{};

  bool operator==(const CgroupPlace&) const = default;
};

/// A value for one of a group's files.
struct CgroupSetting {
  std::string file{};
  std::string value{};

  bool operator==(const CgroupSetting&) const = default;
};

/// On v2 a group with processes cannot have limited groups beneath it. So a program that owns its
/// group moves to a leaf of this name, and its sandboxes' groups are made beside that leaf.
inline constexpr std::string_view host_leaf_name = "hutch-host";

/// The controllers that `limits` need: some of "memory", "pids" and "cpu".
std::vector<std::string_view> controllers_for(const Limits& limits);

/// A process's group for a controller, given its /proc/self/cgroup: the v1 hierarchy that has the
/// controller, or else v2. Nothing if that is not mounted.
std::optional<CgroupPlace> locate_cgroup(std::string_view controller, std::string_view membership,
                                         const MountTable& mounts);

/// All the controllers of the v1 hierarchy that has this one, such as "cpu,cpuacct", given a
/// process's /proc/self/cgroup. Empty if there is no such hierarchy.
std::string v1_hierarchy_of(std::string_view controller, std::string_view membership);

/// What sandboxes may use together, of the `memory` that they share with the runtime.
std::uint64_t memory_for_sandboxes(std::uint64_t memory);

/// What sets a controller's limit, in the order to write it. Swap is left to the caller.
std::vector<CgroupSetting> settings_for(std::string_view controller, CgroupVersion version,
                                        const Limits& limits);

}  // namespace hutch
