#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <system_error>
#include <thread>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/parts/limits/cgroup.hpp>
#include <hutch/providers/parts/limits/cgroup_parent.hpp>

namespace hutch {
namespace {

using namespace std::chrono_literals;

std::string read_or_empty(const CgroupPlace& group, const char* v1_file, const char* v2_file) {
  const char* file = group.version == CgroupVersion::v2 ? v2_file : v1_file;
  return read_kernel_file(group.directory / file).value_or("");
}

bool host_has_swap() {
  struct sysinfo host {};
  return ::sysinfo(&host) < 0 || host.totalswap > 0;
}

/// Without this, a command at its limit would go on in swap.
Result<void> forbid_swap(const CgroupPlace& group, std::uint64_t memory) {
  const auto set = [&](const char* file, const std::string& value) {
    return write_kernel_file(group.directory / file, value) == 0;
  };
  const bool forbidden = group.version == CgroupVersion::v2
                             ? set("memory.swap.max", "0")
                             : set("memory.memsw.limit_in_bytes", std::to_string(memory)) ||
                                   set("memory.swappiness", "0");
  if (forbidden || !host_has_swap()) {
    return {};
  }
  return unenforceable("memory", "this kernel does not account for swap",
                       "boot with swapaccount=1, or turn swap off");
}

/// A v1 group inherits its parent's choice to hang at the limit instead.
Result<void> ensure_memory_kills(const CgroupPlace& group) {
  if (group.version == CgroupVersion::v2) {
    return {};
  }
  const auto control = group.directory / "memory.oom_control";
  if (keyed_number(read_kernel_file(control).value_or(""), "oom_kill_disable") == 1U) {
    if (const int error = write_kernel_file(control, "0")) {
      return system_failure(error, "Cannot enable the kernel's out-of-memory killer");
    }
  }
  return {};
}

Result<void> apply(std::string_view controller, const CgroupPlace& group, const Limits& limits) {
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

}  // namespace

Result<std::shared_ptr<Cgroup>> Cgroup::create(const CgroupOptions& options) {
  auto group = std::make_shared<Cgroup>();
  for (const auto controller : controllers_for(options.limits)) {
    HUTCH_TRY(group->limit(controller, options));
  }
  return group;
}

Cgroup::~Cgroup() {
  // The last owner may be on a thread that must not wait, so the removal is tried only once.
  for (const auto& member : members_) {
    ::rmdir(member.place.directory.c_str());
  }
}

Result<void> Cgroup::limit(std::string_view controller, const CgroupOptions& options) {
  HUTCH_LET(parent, prepare_cgroup_parent(controller, options.delegated));
  HUTCH_LET(group, group_beneath(parent, options));
  HUTCH_TRY(apply(controller, group, options.limits));
  if (controller == "memory") {
    HUTCH_TRY(forbid_swap(group, options.limits.memory.value()));
    HUTCH_TRY(ensure_memory_kills(group));
    memory_ = group;
  } else if (controller == "pids") {
    pids_ = group;
  }
  return {};
}

Result<CgroupPlace> Cgroup::group_beneath(const CgroupPlace& parent, const CgroupOptions& options) {
  CgroupPlace group{parent.version, parent.directory / options.name};
  if (std::ranges::any_of(members_, [&](const Member& made) { return made.place == group; })) {
    return group;
  }
  if (options.note_parent) {
    HUTCH_TRY(options.note_parent(parent.directory));
  }
  if (::mkdir(group.directory.c_str(), 0755) < 0) {
    const int error = errno;
    return system_failure(error, "Cannot make a cgroup in " + parent.directory.string());
  }
  members_.push_back({.place = group});
  // Moving one thread through `tasks` skips a global lock that costs milliseconds.
  const auto file =
      group.directory / (group.version == CgroupVersion::v2 ? "cgroup.procs" : "tasks");
  members_.back().entrance.reset(::open(file.c_str(), O_WRONLY | O_CLOEXEC));
  if (!members_.back().entrance) {
    return system_failure(errno, "Cannot open the sandbox's cgroup");
  }
  return group;
}

std::vector<int> Cgroup::entrances() const {
  std::vector<int> descriptors;
  descriptors.reserve(members_.size());
  for (const auto& member : members_) {
    descriptors.push_back(member.entrance.get());
  }
  return descriptors;
}

std::vector<CgroupPlace> Cgroup::places() const {
  std::vector<CgroupPlace> all;
  all.reserve(members_.size());
  for (const auto& member : members_) {
    all.push_back(member.place);
  }
  return all;
}

std::shared_ptr<const OomCounter> Cgroup::open_oom_counter() const {
  for (const auto& member : members_) {
    if (auto counter = OomCounter::of(member.place)) {
      return counter;
    }
  }
  return nullptr;
}

std::optional<std::uint64_t> Cgroup::memory() const {
  if (!memory_) {
    return std::nullopt;
  }
  auto used = leading_number(read_or_empty(*memory_, "memory.usage_in_bytes", "memory.current"));
  if (used) {
    const auto details = read_or_empty(*memory_, "memory.stat", "memory.stat");
    *used -= std::min(*used, keyed_number(details, "inactive_file").value_or(0));
  }
  return used;
}

std::optional<std::uint32_t> Cgroup::pids() const {
  if (!pids_) {
    return std::nullopt;
  }
  return leading_number(read_or_empty(*pids_, "pids.current", "pids.current"));
}

Result<void> Cgroup::remove() const {
  const auto deadline = deadline_after(5s);
  for (const auto& member : members_) {
    while (::rmdir(member.place.directory.c_str()) < 0 && errno != ENOENT) {
      const int error = errno;
      if (error != EBUSY || Deadline::clock::now() > deadline) {
        return system_failure(error, "Cannot remove " + member.place.directory.string());
      }
      std::this_thread::sleep_for(1ms);
    }
  }
  return {};
}

}  // namespace hutch
