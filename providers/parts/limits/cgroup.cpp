#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <thread>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/parts/limits/cgroup.hpp>

namespace hutch {
namespace {

using namespace std::chrono_literals;

/// Where, in a v2 group, programs that know only v1 look for the limit on memory.
constexpr const char* v1_stand_in = "memory";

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

std::filesystem::path freezer_file(const CgroupPlace& group) {
  return group.directory / (group.version == CgroupVersion::v2 ? "cgroup.freeze" : "freezer.state");
}

/// Returns zero or an errno.
int set_frozen(const CgroupPlace& group, bool frozen) {
  if (group.version == CgroupVersion::v2) {
    return write_kernel_file(freezer_file(group), frozen ? "1" : "0");
  }
  return write_kernel_file(freezer_file(group), frozen ? "FROZEN" : "THAWED");
}

Result<bool> has_frozen(const CgroupPlace& group) {
  const bool v2 = group.version == CgroupVersion::v2;
  HUTCH_LET(state, read_kernel_file(v2 ? group.directory / "cgroup.events" : freezer_file(group)));
  return v2 ? keyed_number(state, "frozen") == 1U : state == "FROZEN\n";
}

Result<void> await_frozen(const CgroupPlace& group, const std::stop_token& stop) {
  for (auto pause = 50us; !stop.stop_requested(); pause = std::min(2 * pause, 10'000us)) {
    // On v1 each write also tries again with the processes that the last one missed.
    if (const int error = set_frozen(group, true)) {
      return system_failure(error, "Cannot freeze the sandbox");
    }
    HUTCH_LET(frozen, has_frozen(group));
    if (frozen) {
      return {};
    }
    std::this_thread::sleep_for(pause);
  }
  return fail(Errc::cancelled, "The pause was called off before every process had stopped");
}

}  // namespace

Result<std::shared_ptr<Cgroup>> Cgroup::create(std::shared_ptr<CommonGroups> common,
                                               std::string name, const Limits& limits) {
  auto group = std::make_shared<Cgroup>();
  group->common_ = std::move(common);
  group->name_ = std::move(name);
  group->limits_ = limits;
  for (const auto controller : controllers_for(limits)) {
    HUTCH_TRY(group->limit(controller));
  }
  HUTCH_TRY(group->add_defaults());
  HUTCH_TRY(group->open_descriptors());
  return group;
}

Cgroup::~Cgroup() {
  // The last owner may be on a thread that must not wait, so the removal is tried only once.
  std::ignore = thaw();
  remove_stand_in();
  for (const auto& place : made_) {
    ::rmdir(place.directory.c_str());
  }
}

Result<void> Cgroup::limit(std::string_view controller) {
  HUTCH_LET(parent, common_->divide(controller));
  HUTCH_LET(group, group_beneath(parent));
  HUTCH_TRY(apply_limit(controller, group, limits_));
  if (controller == "memory") {
    HUTCH_TRY(forbid_swap(group, limits_.memory.value()));
    memory_ = group;
    // A sandbox mounts on this empty group. If it cannot be made, older programs see no limit.
    if (group.version == CgroupVersion::v2) {
      ::mkdir((group.directory / v1_stand_in).c_str(), 0755);
    }
  } else if (controller == "pids") {
    pids_ = group;
  }
  return {};
}

Result<void> Cgroup::add_defaults() {
  if (const auto parent = common_->divide("cpu")) {
    HUTCH_TRY(group_beneath(*parent));
  }
  if (const auto parent = common_->divide("freezer")) {
    HUTCH_LET(group, group_beneath(*parent));
    freezer_ = group;
  }
  const auto parent = common_->find("memory");
  if (memory_ || !parent) {
    return {};
  }
  // A v2 group that has groups beneath it can hold no process itself.
  if (parent->version == CgroupVersion::v2) {
    HUTCH_TRY(group_beneath(*parent));
    // The JVM heeds a limit on CPUs only in a group that has the memory controller too.
    if (limits_.cpus) {
      std::ignore = common_->divide("memory");
    }
  }
  common_memory_ = *parent;
  return {};
}

Result<CgroupPlace> Cgroup::group_beneath(const CgroupPlace& parent) {
  CgroupPlace group{parent.version, parent.directory / name_};
  if (has_group_beneath(parent)) {
    return group;
  }
  if (::mkdir(group.directory.c_str(), 0755) < 0) {
    const int error = errno;
    return system_failure(error, "Cannot make a cgroup in " + parent.directory.string());
  }
  made_.push_back(group);
  return group;
}

bool Cgroup::has_group_beneath(const CgroupPlace& parent) const {
  const auto directory = parent.directory / name_;
  return std::ranges::any_of(made_, [&](const auto& made) { return made.directory == directory; });
}

Result<void> Cgroup::open_descriptors() {
  int error = 0;
  const auto open = [&](const std::filesystem::path& path, int flags = O_WRONLY) {
    descriptors_.emplace_back(::open(path.c_str(), flags | O_CLOEXEC));
    error = descriptors_.back() ? error : errno;
    return descriptors_.back().get();
  };
  auto joined = made_;
  if (common_memory_ && !has_group_beneath(*common_memory_)) {
    joined.push_back(*common_memory_);
  }
  for (const auto& group : joined) {
    const bool v2 = group.version == CgroupVersion::v2;
    // Moving one thread through `tasks` skips a global lock that costs milliseconds.
    groups_.entrances.push_back(open(group.directory / (v2 ? "cgroup.procs" : "tasks")));
    if (v2) {
      groups_.directory = open(group.directory, O_RDONLY | O_DIRECTORY);
    }
  }
  if (freezer_) {
    groups_.freezer = open(freezer_file(*freezer_), O_RDWR);
    if (freezer_->version == CgroupVersion::v1) {
      groups_.thawed = open(freezer_->directory.parent_path() / "cgroup.procs");
    }
  }
  if (error != 0) {
    return system_failure(error, "Cannot open the sandbox's cgroup");
  }
  groups_.per_command = !controllers_for(limits_).empty();
  groups_.shown = list_shown();
  return {};
}

std::vector<guest::ShownHierarchy> Cgroup::list_shown() const {
  if (!limits_.memory && !limits_.cpus) {
    return {};
  }
  if (common_->v1_hierarchy(limits_.memory ? "memory" : "cpu").empty()) {
    return {{}};
  }
  // The JVM reads no limit unless it finds the first four mounted.
  std::vector<guest::ShownHierarchy> shown;
  for (const std::string_view controller : {"cpu", "memory", "cpuacct", "cpuset", "pids"}) {
    const auto hierarchy = common_->v1_hierarchy(controller);
    if (hierarchy.empty() || (controller == "pids" && !limits_.pids) ||
        std::ranges::count(shown, hierarchy, &guest::ShownHierarchy::controllers) > 0) {
      continue;
    }
    // Controllers that are mounted together share a group, which any of them may have made.
    const auto made_here = [&](std::string_view other) {
      return common_->v1_hierarchy(other) == hierarchy &&
             common_->find(other)
                 .map([&](const auto& parent) { return has_group_beneath(parent); })
                 .value_or(false);
    };
    shown.push_back({.controllers = hierarchy,
                     .has_group = made_here("cpu") || made_here("memory") || made_here("freezer") ||
                                  (limits_.pids && made_here("pids"))});
  }
  return shown;
}

void Cgroup::close_descriptors() {
  groups_ = {};
  descriptors_.clear();
}

std::uint64_t Cgroup::own_oom_kills() const {
  auto own = memory_;
  if (!own && common_memory_ &&
      (common_memory_->version == CgroupVersion::v1 || common_->divides_memory()) &&
      has_group_beneath(*common_memory_)) {
    own = {common_memory_->version, common_memory_->directory / name_};
  }
  if (!own) {
    return 0;
  }
  // The last count stands if the file cannot be opened now.
  if (const auto text = read_kernel_file(oom_file(*own))) {
    oom_kills_ = oom_kills_in(*text);
  }
  return oom_kills_;
}

OomCounter Cgroup::oom_counter() const {
  auto shared = common_memory_ ? common_->oom_counter() : nullptr;
  if (!memory_ && !shared) {
    return {};
  }
  // On v2 a sandbox can get a memory cgroup while it runs, so both counts are added up.
  return [self = shared_from_this(), shared = std::move(shared)] {
    return self->own_oom_kills() + (shared ? shared() : 0);
  };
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

Result<void> Cgroup::freeze(const std::stop_token& stop) {
  if (!freezer_) {
    return unsupported("the cgroup freezer");
  }
  frozen_ = true;
  auto frozen = await_frozen(*freezer_, stop);
  if (!frozen) {
    std::ignore = thaw();
  }
  return frozen;
}

Result<void> Cgroup::thaw() {
  if (!frozen_ || !freezer_) {
    return {};
  }
  if (const int error = set_frozen(*freezer_, false); error != 0 && error != ENOENT) {
    return system_failure(error, "Cannot thaw the sandbox");
  }
  frozen_ = false;
  return {};
}

void Cgroup::remove_stand_in() const {
  if (memory_ && memory_->version == CgroupVersion::v2) {
    ::rmdir((memory_->directory / v1_stand_in).c_str());
  }
}

Result<void> Cgroup::remove() {
  HUTCH_TRY(thaw());
  close_descriptors();
  remove_stand_in();
  const auto deadline = deadline_after(5s);
  for (const auto& place : made_) {
    while (::rmdir(place.directory.c_str()) < 0 && errno != ENOENT) {
      const int error = errno;
      if (error != EBUSY || Deadline::clock::now() > deadline) {
        return system_failure(error, "Cannot remove " + place.directory.string());
      }
      std::this_thread::sleep_for(1ms);
    }
  }
  return {};
}

}  // namespace hutch
