#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <hutch/providers/provider.hpp>

namespace hutch {

class Cgroup;
class DiskWatch;
class OomCounter;

struct LimiterOptions {
  Limits limits{};
  /// On cgroup v2, the delegated group to make groups beneath. The process's own if empty.
  std::filesystem::path cgroup{};
  /// The sandbox's writable tree on the host.
  std::filesystem::path tree{};
};

/// A sandbox that is up, as its limiter needs to know it.
struct LimitedGuest {
  /// The guest's process id on the host.
  pid_t pid = 0;
  /// Kills every process that commands have started. It is called on a pool thread.
  std::function<void()> kill_processes{};
};

/// Holds one run of a sandbox to its limits, and measures it. With no limits it only measures.
class Limiter {
 public:
  /// Comes before the guest starts. Fails with `invalid_argument` or `isolation_unavailable`.
  static Result<std::shared_ptr<Limiter>> create(Services& services, LimiterOptions options);

  Limiter(std::filesystem::path tree, std::shared_ptr<Cgroup> group,
          std::shared_ptr<const OomCounter> oom_kills, std::shared_ptr<DiskWatch> disk);

  /// At most four descriptors for the guest. A command's process, while it has one thread, writes
  /// "0" to each before it executes. The guest stays outside, so it outlives what commands do.
  std::vector<int> entrances() const;

  /// The RLIMIT_FSIZE, soft and hard, of a command that starts now.
  std::optional<std::uint64_t> file_size_limit() const;

  /// Sets the connection's `usage`, and wraps its `commands` and `files` so that they tell
  /// `out_of_memory` and keep to the disk limit.
  void govern(Connection& connection, LimitedGuest guest);

  /// Comes once the guest is gone. Removes the groups; doing so twice is no error.
  Result<void> release();

 private:
  std::filesystem::path tree_;
  std::shared_ptr<Cgroup> group_;
  std::shared_ptr<const OomCounter> oom_kills_;
  std::shared_ptr<DiskWatch> disk_;
};

}  // namespace hutch
