#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <hutch/providers/parts/limits/cgroup_parent.hpp>
#include <hutch/providers/parts/limits/host_memory.hpp>

namespace hutch {

struct CommonGroupOptions {
  /// The group's name in each hierarchy.
  std::string name{};
  /// The v2 group to make it beneath. This process's own groups if empty.
  std::filesystem::path delegated{};
  /// What all sandboxes may use together.
  std::optional<std::uint64_t> memory{};
  /// Is told of each parent before a group is made there, so that a crash leaves a trace.
  std::function<Result<void>(const std::filesystem::path&)> note_parent{};
};

/// The group, in each hierarchy, that holds the groups of a runtime's sandboxes. Each is made when
/// it is first asked for. Every member is thread-safe.
///
/// On v2 there is one, and every sandbox has a group directly beneath it, since only siblings share
/// CPU equally. So a controller that it passes down for one sandbox reaches them all.
class CommonGroups {
 public:
  static Result<std::shared_ptr<CommonGroups>> open(CommonGroupOptions options);

  CommonGroups(CommonGroupOptions options, OwnCgroups own);
  CommonGroups(const CommonGroups&) = delete;
  CommonGroups& operator=(const CommonGroups&) = delete;
  ~CommonGroups();

  /// The group that has "cpu", "memory", "pids" or "freezer". The answer is remembered, unless the
  /// machine is only short of something for the moment.
  Result<CgroupPlace> find(std::string_view controller);

  /// As `find`, and the groups that are made beneath it have the controller too.
  Result<CgroupPlace> divide(std::string_view controller);

  /// Counts the kills of processes that have no memory cgroup beneath the common one. It is empty
  /// until `find` has found "memory".
  OomCounter oom_counter();

  /// Whether every v2 group beneath the common one has the memory controller.
  bool divides_memory() const { return divides_memory_; }

  /// As `v1_hierarchy_of`.
  std::string v1_hierarchy(std::string_view controller) const;

 private:
  Result<CgroupPlace> make(std::string_view controller);
  Result<void> limit_memory(const CgroupPlace& group);

  const CommonGroupOptions options_;
  const OwnCgroups own_;
  std::atomic<bool> divides_memory_ = false;

  std::mutex mutex_;
  std::map<std::string, Result<CgroupPlace>, std::less<>> found_;
  std::set<std::string, std::less<>> divided_;
  std::set<std::filesystem::path> made_;
  OomCounter oom_counter_;
};

}  // namespace hutch
