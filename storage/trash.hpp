#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/worker_pool.hpp>

namespace hutch::storage {

/// Deletes trees in the background. They wait in a folder whose contents are of no use after a
/// crash. Thread-safe.
class Trash {
 public:
  /// Begins to delete whatever `folder` holds already.
  explicit Trash(std::filesystem::path folder);

  /// Takes a tree on the folder's file system away from `path`, in one step. The caller waits for
  /// the deletion only if the disk is short of room, or if many trees are waiting already. It
  /// fails, and changes nothing, if the tree cannot be moved, as on a disk that is quite full.
  Result<void> discard(const std::filesystem::path& path);

  /// Waits until all is deleted, as destruction does.
  void drain() { deleter_.drain(); }

 private:
  void delete_later(std::filesystem::path path);

  const std::filesystem::path folder_;
  std::atomic<std::size_t> waiting_ = 0;
  WorkerPool deleter_{"hutch-trash", {.threads = 1}};
};

}  // namespace hutch::storage
