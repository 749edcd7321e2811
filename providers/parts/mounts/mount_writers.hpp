#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <hutch/providers/parts/mounts/host_paths.hpp>

namespace hutch {

/// A running sandbox that has writable mounts.
struct MountWriter {
  std::vector<Mount> mounts{};
  /// Whether any user but its main one may have made files.
  std::function<bool()> has_other_users{};
};

/// Decides when to `hand_back_files`. All sandboxes have the same ids, so that waits until no
/// running sandbox's users could still need files in the same directory. Thread-safe; calls block.
class MountWriters {
 public:
  explicit MountWriters(Services& services) : services_(services) {}

  /// The sandbox counts as running while the result lives.
  std::shared_ptr<const MountWriter> add(MountWriter writer);

  /// Says that other users have had these mounts `since` a time.
  void note_use(const std::vector<Mount>& mounts, const std::filesystem::path& templates,
                std::chrono::system_clock::time_point since);

  /// Hands back all that need wait no longer.
  Result<void> settle();

 private:
  struct Use {
    std::filesystem::path directory{};
    std::filesystem::path templates{};
    std::chrono::system_clock::time_point since{};
  };

  Services& services_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<const MountWriter>> running_;
  std::vector<Use> uses_;
};

}  // namespace hutch
