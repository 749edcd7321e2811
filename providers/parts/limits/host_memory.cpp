#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/parts/limits/cgroup_parent.hpp>
#include <hutch/providers/parts/limits/host_memory.hpp>

namespace hutch {

OomCounter open_oom_counter(const std::filesystem::path& file) {
  auto opened = std::make_shared<const Fd>(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!*opened) {
    return {};
  }
  return [opened] { return oom_kills_in(reread_kernel_file(*opened).value_or("")); };
}

std::filesystem::path oom_file(const CgroupPlace& group) {
  return group.directory /
         (group.version == CgroupVersion::v2 ? "memory.events" : "memory.oom_control");
}

std::uint64_t oom_kills_in(std::string_view text) {
  return keyed_number(text, "oom_kill").value_or(0);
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
      oom_kills = open_oom_counter(oom_file(group));
    }
  }
  if (!oom_kills) {
    oom_kills = open_oom_counter("/proc/vmstat");
  }
  if (!oom_kills) {
    oom_kills = [] { return 0; };
  }
}

}  // namespace hutch
