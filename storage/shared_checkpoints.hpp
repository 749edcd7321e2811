#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>

#include <hutch/storage/checkpoint_backend.hpp>

namespace hutch::storage {

/// The checkpoints in a directory that several runtimes, on several machines, use at once. None
/// ever waits for another, so one that is stopped or dead holds up no other.
class SharedCheckpoints final : public CheckpointBackend {
 public:
  /// Makes the directory, or checks its format. Returns its path, free of symlinks.
  static Result<std::filesystem::path> prepare(const std::filesystem::path& directory);

  SharedCheckpoints(std::filesystem::path directory, Warn warn);

  Result<CheckpointInfo> create(CheckpointInfo info, const FillFolder& fill);

  const std::filesystem::path& root() const { return root_; }

  /// As in `CheckpointStore`.
  Result<std::uint64_t> bytes_of(const std::string& uid) const;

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

  const Warn warn_;
  const std::filesystem::path root_;
  std::once_flag swept_;
};

}  // namespace hutch::storage
