#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/guest/groups.hpp>
#include <hutch/providers/parts/limits/common_groups.hpp>

namespace hutch {

/// The groups that hold one sandbox's commands: one on v2, and one for each controller on v1.
/// One that is made by its constructor has none.
class Cgroup : public std::enable_shared_from_this<Cgroup> {
 public:
  /// Fails if a limit cannot be enforced. Besides, it takes what `common` has to offer: an equal
  /// share of CPU, a freezer, and a place under the limit on all sandboxes' memory.
  static Result<std::shared_ptr<Cgroup>> create(std::shared_ptr<CommonGroups> common,
                                                std::string name, const Limits& limits);

  Cgroup() = default;
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;
  ~Cgroup();

  /// It is empty after `close_descriptors`.
  const guest::Groups& groups() const { return groups_; }
  void close_descriptors();

  /// The groups that are the sandbox's own. Those of its limits come first.
  const std::vector<CgroupPlace>& places() const { return made_; }

  /// Empty if commands stay in the runtime's memory cgroup.
  OomCounter oom_counter() const;

  /// Bytes in use, less the file cache that is cheap to drop. Absent without a memory limit.
  std::optional<std::uint64_t> memory() const;

  /// Processes and threads. Absent without a pids limit.
  std::optional<std::uint32_t> pids() const;

  bool can_freeze() const { return freezer_.has_value(); }
  bool is_frozen() const { return frozen_; }

  /// Returns once every process is frozen. After a failure, none is.
  Result<void> freeze(const std::stop_token& stop);
  Result<void> thaw();

  /// Thaws and removes the groups, waiting a moment for processes that are on their way out.
  Result<void> remove();

 private:
  Result<void> limit(std::string_view controller);
  Result<void> add_defaults();
  void remove_stand_in() const;
  Result<CgroupPlace> group_beneath(const CgroupPlace& parent);
  bool has_group_beneath(const CgroupPlace& parent) const;
  Result<void> open_descriptors();
  std::vector<guest::ShownHierarchy> list_shown() const;
  std::uint64_t own_oom_kills() const;

  std::shared_ptr<CommonGroups> common_;
  std::string name_;
  Limits limits_;
  std::vector<CgroupPlace> made_;
  std::optional<CgroupPlace> memory_;
  std::optional<CgroupPlace> pids_;
  std::optional<CgroupPlace> freezer_;
  /// The common group that a sandbox without a memory limit is charged to.
  std::optional<CgroupPlace> common_memory_;
  guest::Groups groups_;
  std::vector<Fd> descriptors_;
  std::atomic<bool> frozen_ = false;
  mutable std::atomic<std::uint64_t> oom_kills_ = 0;
};

}  // namespace hutch
