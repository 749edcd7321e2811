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

struct MembershipLine {
  /// Empty for v2.
  std::string_view controllers{};
  std::string_view path{};
};

/// Lines are "number:controllers:path".
std::optional<MembershipLine> membership_for(std::string_view controller, std::string_view text) {
  std::optional<MembershipLine> unified;
  for (const auto line : split_fields(text, "\n")) {
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    if (second == std::string_view::npos) {
      continue;
    }
    const MembershipLine member{line.substr(first + 1, second - first - 1),
                                line.substr(second + 1)};
    if (lists(member.controllers, controller)) {
      return member;
    }
    if (member.controllers.empty()) {
      unified = member;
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
  if (!member || lies_within(member->path, "/..")) {
    return std::nullopt;
  }
  const auto version = member->controllers.empty() ? CgroupVersion::v2 : CgroupVersion::v1;
  for (auto mount = mounts.rbegin(); mount != mounts.rend(); ++mount) {
    const bool fits = version == CgroupVersion::v2
                          ? mount->type == "cgroup2"
                          : mount->type == "cgroup" && lists(mount->options, controller);
    if (!fits) {
      continue;
    }
    if (auto directory = rebase(member->path, mount->root, mount->point)) {
      return CgroupPlace{version, std::move(*directory)};
    }
  }
  return std::nullopt;
}

std::string v1_hierarchy_of(std::string_view controller, std::string_view membership) {
  return std::string{membership_for(controller, membership).value_or(MembershipLine{}).controllers};
}

std::uint64_t memory_for_sandboxes(std::uint64_t memory) {
  const auto kept = std::clamp<std::uint64_t>(memory / 8, 64 << 20, std::uint64_t{2} << 30);
  return memory - std::min(kept, memory / 2);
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
