#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/parts/limits/common_groups.hpp>
#include <hutch/storage/host_ids.hpp>

namespace hutch {
namespace {

Result<void> check_freezer(const CgroupPlace& group) {
  if (group.version == CgroupVersion::v2) {
    if (::access((group.directory / "cgroup.freeze").c_str(), W_OK) == 0) {
      return {};
    }
    return unenforceable("freezer", "this kernel has none on cgroup v2", "use Linux 5.2 or later");
  }
  if (::geteuid() == 0) {
    return {};
  }
  // A frozen process is killed by moving it out, and v1 lets a user move only its own processes.
  HUTCH_LET(ids, host_ids());
  if (!ids->subordinate) {
    return {};
  }
  return unenforceable("freezer", "on cgroup v1 only root can kill another user's frozen process",
                       "run as root, or use cgroup v2");
}

Result<void> prepare_cpu(const CgroupPlace& group) {
  // Children inherit the policy, and the kernel may refuse a real-time process in a new group.
  if (const int policy = ::sched_getscheduler(0); policy == SCHED_FIFO || policy == SCHED_RR) {
    return unenforceable("cpu", "this process is scheduled in real time",
                         "set SCHED_RESET_ON_FORK, or use another policy");
  }
  // On v1 the group competes with single threads. All sandboxes together get the weight of one for
  // each core. If that fails they get less, but only while the host is busy.
  if (group.version == CgroupVersion::v1) {
    std::ignore = write_kernel_file(group.directory / "cpu.shares",
                                    std::to_string(1024 * ::sysconf(_SC_NPROCESSORS_ONLN)));
  }
  return {};
}

/// A v1 group inherits two choices from its parent, and passes them on: whether to count the groups
/// beneath it, and whether to hang at the limit rather than kill.
Result<void> prepare_v1_memory(const CgroupPlace& group) {
  // The kernel refuses this only where it counts them already.
  if (const auto counts = group.directory / "memory.use_hierarchy";
      read_kernel_file(counts) == "0\n") {
    std::ignore = write_kernel_file(counts, "1");
  }
  const auto control = oom_file(group);
  if (keyed_number(read_kernel_file(control).value_or(""), "oom_kill_disable") == 1U) {
    if (const int error = write_kernel_file(control, "0")) {
      return system_failure(error, "Cannot enable the kernel's out-of-memory killer");
    }
  }
  return {};
}

}  // namespace

Result<std::shared_ptr<CommonGroups>> CommonGroups::open(CommonGroupOptions options) {
  HUTCH_LET(own, OwnCgroups::read());
  return std::make_shared<CommonGroups>(std::move(options), std::move(own));
}

CommonGroups::CommonGroups(CommonGroupOptions options, OwnCgroups own)
    : options_(std::move(options)), own_(std::move(own)) {}

CommonGroups::~CommonGroups() {
  for (const auto& directory : made_) {
    ::rmdir(directory.c_str());
  }
}

Result<CgroupPlace> CommonGroups::find(std::string_view controller) {
  const std::scoped_lock lock{mutex_};
  if (const auto known = found_.find(controller); known != found_.end()) {
    return known->second;
  }
  auto group = make(controller);
  if (group || group.error().code != Errc::resource_exhausted) {
    found_.emplace(controller, group);
  }
  return group;
}

Result<CgroupPlace> CommonGroups::divide(std::string_view controller) {
  HUTCH_LET(group, find(controller));
  const std::scoped_lock lock{mutex_};
  if (group.version == CgroupVersion::v2 && controller != "freezer" &&
      !divided_.contains(controller)) {
    // This comes first, so that no kill is counted in a file that nobody reads yet.
    divides_memory_ = divides_memory_ || controller == "memory";
    HUTCH_TRY(pass_controller_down(controller, group.directory));
    divided_.emplace(controller);
  }
  return group;
}

OomCounter CommonGroups::oom_counter() {
  const std::scoped_lock lock{mutex_};
  return oom_counter_;
}

std::string CommonGroups::v1_hierarchy(std::string_view controller) const {
  return v1_hierarchy_of(controller, own_.membership);
}

Result<CgroupPlace> CommonGroups::make(std::string_view controller) {
  HUTCH_LET(parent, prepare_cgroup_parent(own_, controller, options_.delegated));
  // A new cpuset has no CPU, and so takes no process.
  if (parent.version == CgroupVersion::v1 && v1_hierarchy(controller) == v1_hierarchy("cpuset")) {
    return unenforceable(controller, "its hierarchy also has the cpuset controller",
                         "mount the two apart");
  }
  CgroupPlace group{parent.version, parent.directory / options_.name};
  if (!made_.contains(group.directory)) {
    if (options_.note_parent) {
      HUTCH_TRY(options_.note_parent(parent.directory));
    }
    if (::mkdir(group.directory.c_str(), 0755) < 0) {
      const int error = errno;
      return system_failure(error, "Cannot make a cgroup in " + parent.directory.string());
    }
    made_.insert(group.directory);
  }
  if (controller == "memory") {
    HUTCH_TRY(limit_memory(group));
  } else if (controller == "cpu") {
    HUTCH_TRY(prepare_cpu(group));
  } else if (controller == "freezer") {
    HUTCH_TRY(check_freezer(group));
  }
  return group;
}

Result<void> CommonGroups::limit_memory(const CgroupPlace& group) {
  const bool v2 = group.version == CgroupVersion::v2;
  if (!v2) {
    HUTCH_TRY(prepare_v1_memory(group));
  }
  if (options_.memory) {
    HUTCH_TRY(apply_limit("memory", group, {.memory = options_.memory}));
  }
  oom_counter_ = open_oom_counter(v2 ? group.directory / "memory.events.local" : oom_file(group));
  return {};
}

}  // namespace hutch
