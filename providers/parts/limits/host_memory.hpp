#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include <hutch/providers/parts/limits/cgroup_layout.hpp>

namespace hutch {

/// Counts the processes that the kernel has killed for want of memory. Every command calls it.
using OomCounter = std::function<std::uint64_t()>;

/// A counter that keeps the kernel's `file` open. Empty if there is no such file.
OomCounter open_oom_counter(const std::filesystem::path& file);

/// The file in which a group with the memory controller counts such kills. On v1 it leaves out the
/// groups beneath.
std::filesystem::path oom_file(const CgroupPlace& group);

/// The count in the text of such a file.
std::uint64_t oom_kills_in(std::string_view text);

/// The memory that the runtime shares with its sandboxes. Get it from `Services::shared`.
struct HostMemory {
  HostMemory();

  /// The machine's memory, or the tightest limit of the runtime's cgroup and those above it.
  std::uint64_t size;
  /// For commands that stay in the runtime's memory cgroup. It is never empty.
  OomCounter oom_kills;
};

}  // namespace hutch
