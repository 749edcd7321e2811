#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include <hutch/embed/profiles/profile.hpp>
#include <hutch/storage/disk.hpp>

namespace hutch::cli {

/// The state directory in which one `hutch mcp` keeps its session. A runtime needs a directory to
/// itself, so windows that are open at once with one setting get `NAME`, `NAME@2`, `NAME@3` and so
/// on, all under `mcp/` in the user's state directory.
class KeptSession {
 public:
  /// The first of the sessions with this name that is not in use, or else a new one.
  static Result<std::shared_ptr<KeptSession>> named(const std::filesystem::path& state,
                                                    const std::string& name);

  /// The most recently used session of this project and profile that is not in use, or else a new
  /// one. The project may be empty.
  static Result<std::shared_ptr<KeptSession>> newest(const std::filesystem::path& state,
                                                     const std::filesystem::path& project,
                                                     const Profile& profile);

  KeptSession(std::filesystem::path directory, storage::FileLock lock, bool is_second_choice)
      : directory_(std::move(directory)),
        lock_(std::move(lock)),
        is_second_choice_(is_second_choice) {}

  const std::filesystem::path& directory() const { return directory_; }

  /// Whether another process is using the session that this one would otherwise have got.
  bool is_second_choice() const { return is_second_choice_; }

  /// Makes this the newest session. Call it when the sandbox starts, so that a window which was
  /// only opened and closed does not hide the session that holds the work.
  void mark_used();

  /// Lets the next process choose this session, although the runtime here has yet to end.
  void release();

 private:
  std::filesystem::path directory_;
  storage::FileLock lock_;
  bool is_second_choice_;
  std::atomic<bool> used_ = false;
};

}  // namespace hutch::cli
