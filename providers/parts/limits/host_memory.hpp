#pragma once

#include <cstdint>
#include <memory>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/limits/cgroup_layout.hpp>

namespace hutch {

/// Counts the processes that the kernel has killed for want of memory. It keeps the kernel's file
/// open, since every command reads it.
class OomCounter {
 public:
  /// Counts those of a cgroup. Null if the group does not have the memory controller.
  static std::shared_ptr<const OomCounter> of(const CgroupPlace& group);

  explicit OomCounter(Fd file) : file_(std::move(file)) {}

  std::uint64_t count() const;

 private:
  Fd file_;
};

/// The memory that the runtime shares with its sandboxes. Get it from `Services::shared`.
struct HostMemory {
  HostMemory();

  /// The machine's memory, or the tightest limit of the runtime's cgroup and those above it.
  std::uint64_t size;
  /// For commands that have no memory cgroup of their own.
  std::shared_ptr<const OomCounter> oom_kills;
};

}  // namespace hutch
