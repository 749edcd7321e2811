#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>

#include <hutch/providers/storage/checkpoint_shelf.hpp>

namespace hutch {
class Services;
}

namespace hutch::storage {

/// The checkpoints in a directory that several runtimes, on several machines, use at once. None
/// ever waits for another, so one that is stopped or dead holds up no other.
class SharedCheckpoints final : public CheckpointShelf {
 public:
  /// Makes the directory, or checks its format. Returns its path, free of symlinks.
  static Result<std::filesystem::path> prepare(const std::filesystem::path& directory);

  explicit SharedCheckpoints(Services& services);

  Result<CheckpointInfo> create(CheckpointInfo info, const Fill& fill);

  /// As in `CheckpointStore`.
  Result<std::optional<CheckpointInfo>> newest_for_takeover(const std::string& uid,
                                                            std::uint64_t epoch);

  Result<CheckpointInfo> info(const std::string& name) override;
  Result<Held> hold(const std::string& name) override;
  Result<std::vector<CheckpointInfo>> list() override;
  Result<void> remove(const std::string& name) override;

 private:
  /// Clears away what crashed runtimes left.
  void sweep() const;

  Services& services_;
  const std::filesystem::path root_;
  std::once_flag swept_;
};

}  // namespace hutch::storage
