#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/error.hpp>

namespace hutch {

/// One line of /proc/self/mountinfo.
struct MountEntry {
  /// "major:minor", the same for all mounts of one file system.
  std::string device{};
  /// The directory of the file system that is mounted, and where.
  std::filesystem::path root{};
  std::filesystem::path point{};
  std::string type{};
  /// The file system's own options, separated by commas.
  std::string options{};
};

using MountTable = std::vector<MountEntry>;

MountTable parse_mount_table(std::string_view text);

/// This process's mounts, oldest first.
Result<MountTable> read_mount_table();

/// An absolute path without `.`, `..`, doubled slashes or a trailing one.
std::filesystem::path normal_path(const std::filesystem::path& path);

/// `path` with its leading `from` replaced by `to`, or nothing if it is not at or beneath `from`.
/// It compares text, so the paths must be normal.
std::optional<std::filesystem::path> rebase(const std::filesystem::path& path,
                                            const std::filesystem::path& from,
                                            const std::filesystem::path& to);

/// Whether `path` is `directory` or lies beneath it, as `rebase` sees it.
bool lies_within(const std::filesystem::path& path, const std::filesystem::path& directory);

}  // namespace hutch
