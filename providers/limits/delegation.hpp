#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <hutch/messages/workspace.hpp>

namespace hutch {

/// For a program's `main`, never for a library: moves this process into a group that may have
/// limited groups beside it, asking systemd for a delegated scope if it must. It does nothing
/// where `limits` can be enforced already.
Result<void> enter_delegated_group(const Limits& limits);

/// Whether one use of cgroups works here.
struct LimitCheck {
  /// For a limit: "memory", "pids" or "cpus".
  std::string name{};
  /// How it is enforced, or why it cannot be and the cure.
  Result<std::string> outcome{};
};

/// Tries each limit that needs a cgroup, beneath `cgroup` or this process's own.
std::vector<LimitCheck> check_limits(const std::filesystem::path& cgroup = {});

/// Tries what sandboxes get without any limit: "fair CPU", "memory reserve" and "freezer".
std::vector<LimitCheck> check_sharing(const std::filesystem::path& cgroup = {});

}  // namespace hutch
