#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>
#include <string>

#include <hutch/platform/posix/run_in_child.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/guest/filter/watched_calls.hpp>
#include <hutch/providers/parts/guest/program/held_groups.hpp>
#include <hutch/providers/parts/launcher/program/mount_calls.hpp>
#include <hutch/providers/parts/launcher/program/shown_limits.hpp>

namespace hutch::guest {
namespace {

constexpr const char* cgroup_root = "/sys/fs/cgroup";
constexpr unsigned long data_only = MS_NOSUID | MS_NODEV | MS_NOEXEC;

/// A cgroup namespace begins at the groups of whoever makes it, and this process stays outside
/// them.
bool enter_cgroup_namespace(const std::vector<Fd>& entrances) {
  const Fd space{run_in_child([&] {
    const bool made = join_groups(entrances) && ::unshare(CLONE_NEWCGROUP) == 0;
    return made ? ::open("/proc/self/ns/cgroup", O_RDONLY | O_CLOEXEC) : -1;
  })};
  return space && ::setns(space.get(), CLONE_NEWCGROUP) == 0;
}

/// `hierarchy` is as in a `Build`.
bool mount_v1(const std::string& hierarchy) {
  const auto controllers = hierarchy.substr(1);
  const auto path = std::string{cgroup_root} + '/' + controllers;
  if (::mkdir(path.c_str(), 0755) != 0 ||
      ::mount("cgroup", path.c_str(), "cgroup", data_only | MS_RDONLY, controllers.c_str()) != 0) {
    return false;
  }
  for (const auto name : split_fields(controllers, ",")) {
    const auto alias = std::string{cgroup_root} + '/' + std::string{name};
    if (alias != path && ::symlink(controllers.c_str(), alias.c_str()) != 0) {
      return false;
    }
  }
  // The JVM wants to find each of these mounted, but one with others' groups must not be read.
  return hierarchy.starts_with('+') ||
         ::mount("tmpfs", path.c_str(), "tmpfs", data_only | MS_RDONLY, "mode=555") == 0;
}

bool mount_v2() {
  if (::mount("cgroup2", cgroup_root, "cgroup2", data_only | MS_RDONLY, "") != 0) {
    return false;
  }
  // Debian 12's Node knows only the file of v1. The runtime makes an empty group to put that in.
  const auto v1 = std::string{cgroup_root} + "/memory";
  return ::access(v1.c_str(), F_OK) != 0 ||
         (::mount("tmpfs", v1.c_str(), "tmpfs", data_only, "mode=755") == 0 &&
          ::symlink("../memory.max", (v1 + "/memory.limit_in_bytes").c_str()) == 0 &&
          ::mount(nullptr, v1.c_str(), nullptr, MS_REMOUNT | data_only | MS_RDONLY, "") == 0);
}

bool show_cgroups(NewSandbox& sandbox) {
  const auto& hierarchies = sandbox.hierarchies;
  if (hierarchies.empty() || ::access(cgroup_root, F_OK) != 0) {
    return true;
  }
  if (!enter_cgroup_namespace(sandbox.entrances)) {
    return false;
  }
  sandbox.confinement.shows_cgroups = true;
  if (hierarchies.front() == "+") {
    return mount_v2();
  }
  return ::mount("tmpfs", cgroup_root, "tmpfs", data_only, "mode=755") == 0 &&
         std::ranges::all_of(hierarchies, mount_v1) &&
         ::mount(nullptr, cgroup_root, nullptr, MS_REMOUNT | data_only | MS_RDONLY, "") == 0;
}

bool show_cpus(NewSandbox& sandbox) {
  sandbox.confinement.cpu_share = sandbox.build.cpu_share;
  const unsigned cpus = sandbox.build.cpus;
  if (cpus == 0) {
    return true;
  }
  sandbox.confinement.cpus = cpus;
  sandbox.confinement.watched |= WatchedCalls::cpu_count;
  constexpr const char* online = "/sys/devices/system/cpu/online";
  const auto range = cpus == 1 ? "0\n" : "0-" + std::to_string(cpus - 1) + '\n';
  return ::access(online, F_OK) != 0 || attach_text(range, AT_FDCWD, online);
}

}  // namespace

bool show_limits(NewSandbox& sandbox) {
  const bool shown = show_cgroups(sandbox) && show_cpus(sandbox);
  sandbox.entrances.clear();
  return shown;
}

}  // namespace hutch::guest
