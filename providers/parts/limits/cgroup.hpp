#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/limits/cgroup_layout.hpp>
#include <hutch/providers/parts/limits/host_memory.hpp>

namespace hutch {

struct CgroupOptions {
  /// The group's name in each hierarchy.
  std::string name{};
  Limits limits{};
  /// The v2 group to make it beneath. This process's own groups if empty.
  std::filesystem::path delegated{};
  /// Is told of each parent before a group is made there, so that a crash leaves a trace.
  std::function<Result<void>(const std::filesystem::path&)> note_parent{};
};

/// The groups that hold one sandbox's commands: one on v2, and one for each limit on v1.
class Cgroup {
 public:
  static Result<std::shared_ptr<Cgroup>> create(const CgroupOptions& options);

  Cgroup() = default;
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;
  ~Cgroup();

  /// A process with one thread joins by writing "0" to each of these.
  std::vector<int> entrances() const;

  std::vector<CgroupPlace> places() const;

  /// Null unless one of the groups has the memory controller.
  std::shared_ptr<const OomCounter> open_oom_counter() const;

  /// Bytes in use, less the file cache that is cheap to drop. Absent without a memory limit.
  std::optional<std::uint64_t> memory() const;

  /// Processes and threads. Absent without a pids limit.
  std::optional<std::uint32_t> pids() const;

  /// Removes the groups, waiting a moment for processes that are on their way out.
  Result<void> remove() const;

 private:
  struct Member {
    CgroupPlace place{};
    Fd entrance{};
  };

  Result<void> limit(std::string_view controller, const CgroupOptions& options);
  Result<CgroupPlace> group_beneath(const CgroupPlace& parent, const CgroupOptions& options);

  std::vector<Member> members_;
  std::optional<CgroupPlace> memory_;
  std::optional<CgroupPlace> pids_;
};

}  // namespace hutch
