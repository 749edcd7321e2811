#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <hutch/providers/parts/limits/cgroup_layout.hpp>

namespace hutch {

/// This process's own group for a controller.
Result<CgroupPlace> own_cgroup(std::string_view controller);

/// The group beneath which groups with this controller are made: `delegated`, or this process's own
/// if that is empty. On v2 it passes the controller down. It never moves a process.
Result<CgroupPlace> prepare_cgroup_parent(std::string_view controller,
                                          const std::filesystem::path& delegated);

/// The error for a controller's limit that this host cannot enforce.
Failure unenforceable(std::string_view controller, std::string_view cause, std::string_view cure);

}  // namespace hutch
