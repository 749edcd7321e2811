#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/parts/limits/cgroup_parent.hpp>
#include <hutch/providers/parts/limits/host_memory.hpp>

namespace hutch {

std::shared_ptr<const OomCounter> OomCounter::of(const CgroupPlace& group) {
  const auto path = group.directory /
                    (group.version == CgroupVersion::v2 ? "memory.events" : "memory.oom_control");
  Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  return file ? std::make_shared<OomCounter>(std::move(file)) : nullptr;
}

std::uint64_t OomCounter::count() const {
  return keyed_number(reread_kernel_file(file_).value_or(""), "oom_kill").value_or(0);
}

HostMemory::HostMemory()
    : size(static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE)) {
  auto group = own_cgroup("memory").value_or(CgroupPlace{});
  const char* limit_file =
      group.version == CgroupVersion::v2 ? "memory.max" : "memory.limit_in_bytes";
  for (; group.directory.has_relative_path() &&
         ::access((group.directory / "cgroup.procs").c_str(), F_OK) == 0;
       group.directory = group.directory.parent_path()) {
    const auto limit = leading_number(read_kernel_file(group.directory / limit_file).value_or(""));
    size = std::min(size, limit.value_or(size));
    // The nearest counter is the one that other programs' accidents disturb least.
    if (!oom_kills) {
      oom_kills = OomCounter::of(group);
    }
  }
  if (!oom_kills) {
    oom_kills = std::make_shared<OomCounter>(Fd{::open("/proc/vmstat", O_RDONLY | O_CLOEXEC)});
  }
}

}  // namespace hutch
