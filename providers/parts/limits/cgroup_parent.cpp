#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/limits/cgroup_parent.hpp>

namespace hutch {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view delegation_cure =
    "give the `cgroup` option a delegated v2 group that holds no process itself, such as that of "
    "a systemd unit with Delegate=yes whose processes are in a subgroup";

bool file_lists(const fs::path& file, std::string_view name) {
  const auto text = read_kernel_file(file).value_or("");
  const auto names = split_fields(text);
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool is_writable(const fs::path& path) {
  return ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
}

/// Only the hierarchy's root, which alone has no type, may hold both processes and limited groups.
bool holds_processes(const fs::path& group) {
  return ::access((group / "cgroup.type").c_str(), F_OK) == 0 &&
         !read_kernel_file(group / "cgroup.procs").value_or("").empty();
}

/// A command moves from this process's group to its own, which takes write access to the nearest
/// group above both.
Result<void> check_reachable(const OwnCgroups& groups, std::string_view controller,
                             const fs::path& parent) {
  const auto own = groups.find({});
  if (!own) {
    return {};
  }
  auto above = parent;
  while (!lies_within(own->directory, above)) {
    above = above.parent_path();
  }
  if (is_writable(above / "cgroup.procs")) {
    return {};
  }
  return unenforceable(controller,
                       fmt::format("this user may not move a process from {} to {}",
                                   own->directory.string(), parent.string()),
                       "start the program in a subgroup of the delegated group");
}

Result<CgroupPlace> choose_parent(const OwnCgroups& groups, std::string_view controller,
                                  const fs::path& delegated) {
  if (delegated.empty()) {
    HUTCH_LET(own, groups.find(controller));
    if (own.version == CgroupVersion::v2 && own.directory.filename() == host_leaf_name) {
      own.directory = own.directory.parent_path();
    }
    return own;
  }
  std::error_code error;
  auto directory = fs::canonical(delegated, error);
  struct statfs system {};
  if (error || ::statfs(directory.c_str(), &system) < 0 || system.f_type != CGROUP2_SUPER_MAGIC) {
    return unenforceable(controller, fmt::format("{} is not a v2 cgroup", delegated.string()),
                         "give the `cgroup` option a directory under /sys/fs/cgroup, or leave it "
                         "out on a v1 host");
  }
  return CgroupPlace{CgroupVersion::v2, std::move(directory)};
}

}  // namespace

Failure unenforceable(std::string_view controller, std::string_view cause, std::string_view cure) {
  if (controller == "freezer") {
    return fail(Errc::isolation_unavailable, "Cannot use the cgroup freezer, because {}; {}", cause,
                cure);
  }
  return fail(Errc::isolation_unavailable, "Cannot enforce the {} limit, because {}; {}",
              controller == "cpu" ? "cpus" : controller, cause, cure);
}

Result<OwnCgroups> OwnCgroups::read() {
  HUTCH_LET(mounts, read_mount_table());
  std::erase_if(mounts, [](const MountEntry& mount) { return !mount.type.starts_with("cgroup"); });
  return OwnCgroups{.membership = read_kernel_file("/proc/self/cgroup").value_or(""),
                    .mounts = std::move(mounts)};
}

Result<CgroupPlace> OwnCgroups::find(std::string_view controller) const {
  if (auto place = locate_cgroup(controller, membership, mounts)) {
    return std::move(*place);
  }
  return unenforceable(controller, "this process's cgroup is not mounted",
                       "mount the cgroup file system, writable, at /sys/fs/cgroup");
}

Result<CgroupPlace> own_cgroup(std::string_view controller) {
  HUTCH_LET(own, OwnCgroups::read());
  return own.find(controller);
}

Result<void> pass_controller_down(std::string_view controller, const fs::path& parent) {
  if (file_lists(parent / "cgroup.subtree_control", controller)) {
    return {};
  }
  if (!file_lists(parent / "cgroup.controllers", controller)) {
    return unenforceable(
        controller, fmt::format("the cgroup {} lacks that controller", parent.string()),
        fmt::format("delegate it, such as with `Delegate={}` in the unit or in user@.service",
                    controller));
  }
  // For pids and cpu the kernel would agree, and then refuse every process beneath.
  if (holds_processes(parent)) {
    return unenforceable(controller, fmt::format("the cgroup {} holds processes", parent.string()),
                         delegation_cure);
  }
  const auto request = fmt::format("+{}", controller);
  if (const int error = write_kernel_file(parent / "cgroup.subtree_control", request)) {
    return unenforceable(controller,
                         fmt::format("the cgroup {} does not pass it down ({})", parent.string(),
                                     std::generic_category().message(error)),
                         delegation_cure);
  }
  return {};
}

Result<CgroupPlace> prepare_cgroup_parent(const OwnCgroups& own, std::string_view controller,
                                          const fs::path& delegated) {
  HUTCH_LET(parent, choose_parent(own, controller, delegated));
  if (!is_writable(parent.directory)) {
    return unenforceable(
        controller, fmt::format("this user may not write to {}", parent.directory.string()),
        parent.version == CgroupVersion::v2
            ? delegation_cure
            : "on cgroup v1, run as root, or start the program in a group that its user owns");
  }
  if (parent.version == CgroupVersion::v2) {
    HUTCH_TRY(check_reachable(own, controller, parent.directory));
    // Every v2 group can be frozen, with no controller.
    if (controller != "freezer") {
      HUTCH_TRY(pass_controller_down(controller, parent.directory));
    }
  }
  return parent;
}

Result<void> apply_limit(std::string_view controller, const CgroupPlace& group,
                         const Limits& limits) {
  for (const auto& [file, value] : settings_for(controller, group.version, limits)) {
    const int error = write_kernel_file(group.directory / file, value);
    // v1 refuses a quota above an ancestor's, which then is the tighter limit and holds.
    if (error == 0 || (error == EINVAL && file == "cpu.cfs_quota_us")) {
      continue;
    }
    return unenforceable(
        controller,
        fmt::format("{} cannot be set ({})", file, std::generic_category().message(error)),
        "use a kernel that has this control, or leave the limit out");
  }
  return {};
}

}  // namespace hutch
