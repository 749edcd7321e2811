#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/limits/cgroup_layout.hpp>

namespace hutch {
namespace {

/// Microseconds, and the kernel's default on both versions.
constexpr long cpu_period = 100'000;

bool lists(std::string_view names, std::string_view name) {
  const auto fields = split_fields(names, ",");
  return std::find(fields.begin(), fields.end(), name) != fields.end();
}

/// Lines are "number:controllers:path", and v2's has no controllers.
std::optional<CgroupPlace> membership_for(std::string_view controller, std::string_view text) {
  std::optional<CgroupPlace> unified;
  for (const auto line : split_fields(text, "\n")) {
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    if (second == std::string_view::npos) {
      continue;
    }
    const auto controllers = line.substr(first + 1, second - first - 1);
    if (lists(controllers, controller)) {
      return CgroupPlace{CgroupVersion::v1, line.substr(second + 1)};
    }
    if (controllers.empty()) {
      unified = CgroupPlace{CgroupVersion::v2, line.substr(second + 1)};
    }
  }
  return unified;
}

}  // namespace

std::vector<std::string_view> controllers_for(const Limits& limits) {
  std::vector<std::string_view> controllers;
  if (limits.memory) {
    controllers.emplace_back("memory");
  }
  if (limits.pids) {
    controllers.emplace_back("pids");
  }
  if (limits.cpus) {
    controllers.emplace_back("cpu");
  }
  return controllers;
}

std::optional<CgroupPlace> locate_cgroup(std::string_view controller, std::string_view membership,
                                         const MountTable& mounts) {
  const auto member = membership_for(controller, membership);
  // A process outside its cgroup namespace's root sees a path that starts by going up.
  if (!member || lies_within(member->directory, "/..")) {
    return std::nullopt;
  }
  for (auto mount = mounts.rbegin(); mount != mounts.rend(); ++mount) {
    const bool fits = member->version == CgroupVersion::v2
                          ? mount->type == "cgroup2"
                          : mount->type == "cgroup" && lists(mount->options, controller);
    if (!fits) {
      continue;
    }
    if (auto directory = rebase(member->directory, mount->root, mount->point)) {
      return CgroupPlace{member->version, std::move(*directory)};
    }
  }
  return std::nullopt;
}

std::vector<CgroupSetting> settings_for(std::string_view controller, CgroupVersion version,
                                        const Limits& limits) {
  const bool v2 = version == CgroupVersion::v2;
  if (controller == "memory") {
    return {{v2 ? "memory.max" : "memory.limit_in_bytes", std::to_string(limits.memory.value())}};
  }
  if (controller == "pids") {
    return {{"pids.max", std::to_string(limits.pids.value())}};
  }
  const long quota = std::lround(limits.cpus.value() * cpu_period);
  if (v2) {
    return {{"cpu.max", fmt::format("{} {}", quota, cpu_period)}};
  }
  return {{"cpu.cfs_period_us", std::to_string(cpu_period)},
          {"cpu.cfs_quota_us", std::to_string(quota)}};
}

}  // namespace hutch
