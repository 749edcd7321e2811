#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <hutch/messages/json_fields.hpp>
#include <hutch/messages/time.hpp>

namespace hutch {

/// The largest file that is read whole. Larger ones are streamed.
inline constexpr std::size_t max_read_bytes = std::size_t{64} << 20;

/// The most entries in one listing.
inline constexpr std::size_t max_listed_files = 100'000;

enum class FileType : std::uint8_t { file, directory, symlink, other };

std::string_view to_string(FileType type);

/// One directory entry. A symlink is described itself, not followed.
struct FileInfo {
  /// Absolute, as commands in the sandbox see it.
  std::string path{};
  FileType type = FileType::file;
  std::uint64_t size = 0;
  /// The permission bits, such as 0644.
  std::uint32_t mode = 0;
  std::string owner{};
  std::string group{};
  Time modified_at{};
  std::string symlink_target{};

  static constexpr JsonSchema json_schema{"File"};
  static constexpr void json_fields(auto field) {
    const auto no_symlink = [](const FileInfo& file) { return file.type != FileType::symlink; };
    field("path", &FileInfo::path);
    field("type", &FileInfo::type);
    field("size", &FileInfo::size);
    field("mode", &FileInfo::mode, {"493 is octal 755"});
    field("owner", &FileInfo::owner);
    field("group", &FileInfo::group);
    field("modified_at", &FileInfo::modified_at);
    field("symlink_target", &FileInfo::symlink_target, {.null_if = no_symlink});
  }
};

/// One file of a bulk write.
struct FileWrite {
  std::string path{};
  std::string content{};
  /// By default a replaced file keeps its mode, and a new one gets 0644.
  std::optional<std::uint32_t> mode{};
  /// Changes only the content of a file that exists, as an editor does: its mode, owner, hard links
  /// and extended attributes stay, and a read-only file is refused. It is for up to 64 MiB.
  bool preserve = false;
};

enum class FileChange : std::uint8_t { created, written, removed, renamed, mode_changed };

std::string_view to_string(FileChange change);

struct FileEvent {
  FileChange change = FileChange::written;
  /// Relative to the watched directory.
  std::string name{};

  static constexpr void json_fields(auto field) {
    field("change", &FileEvent::change);
    field("name", &FileEvent::name);
  }
};

}  // namespace hutch
