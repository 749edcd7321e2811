#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/trash.hpp>

namespace hutch {

/// `$HUTCH_STATE_DIR`, or else `hutch` in the user's state directory. The server's default.
Result<std::filesystem::path> default_state_directory();

/// A directory for work in progress. It is removed with its owner, or after a crash by the next
/// runtime, unless it has been renamed away.
class ScratchDirectory {
 public:
  explicit ScratchDirectory(std::filesystem::path path) : path_(std::move(path)) {}
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// The directory that holds all that one runtime keeps on disk.
class StateDirectory {
 public:
  /// Opens and locks `path`. If that is empty, makes a temporary directory under `$TMPDIR` or
  /// /var/tmp. Either way, it clears away what a crashed runtime left.
  static Result<std::unique_ptr<StateDirectory>> open(const std::filesystem::path& path);

  StateDirectory(std::filesystem::path path, bool durable, std::string identity,
                 storage::FileLock lock);
  ~StateDirectory();

  /// Absolute, and free of symlinks.
  const std::filesystem::path& path() const { return path_; }

  /// Whether it outlives the runtime.
  bool durable() const { return durable_; }

  /// Letters and digits that tell this runtime's sandboxes from any other's. A durable directory
  /// keeps them.
  const std::string& identity() const { return identity_; }

  /// The folder that holds this user's temporary state directories. It stays in place while this
  /// runtime lives, so that a mount can hide it.
  Result<std::filesystem::path> temporary_parent();

  /// A new empty directory on the same file system.
  Result<std::shared_ptr<ScratchDirectory>> scratch();

  /// Deletes trees of this directory in the background. Destruction waits for that.
  storage::Trash& trash() { return trash_; }

  /// Call it before making a cgroup beneath `parent`. Those whose names begin with
  /// `hutch-IDENTITY` are then removed when the runtime ends, or by the next one after a crash.
  Result<void> note_cgroup_parent(const std::filesystem::path& parent);

 private:
  std::filesystem::path path_;
  bool durable_;
  std::string identity_;
  storage::FileLock lock_;
  storage::Trash trash_;
  std::mutex mutex_;
  /// Keeps the temporary parent in place for a durable runtime.
  std::unique_ptr<StateDirectory> anchor_;
  std::vector<std::filesystem::path> cgroup_parents_;
};

}  // namespace hutch
