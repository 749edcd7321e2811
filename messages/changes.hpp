#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/files.hpp>
#include <hutch/messages/json_fields.hpp>

namespace hutch {

enum class ChangeKind : std::uint8_t { added, changed, removed };

std::string_view to_string(ChangeKind kind);

/// A path at which a sandbox's files differ from what they were.
struct Change {
  /// Absolute, as commands in the sandbox see it.
  std::string path{};
  ChangeKind kind = ChangeKind::changed;
  /// What is there now, or what was removed.
  FileType type = FileType::file;

  bool operator==(const Change&) const = default;

  static constexpr JsonSchema json_schema{"Change"};
  static constexpr void json_fields(auto field) {
    field("path", &Change::path);
    field("kind", &Change::kind);
    field("type", &Change::type);
  }
};

/// The answer to `diff`.
struct Changes {
  /// A list ends once it has this many entries, or its paths this many bytes.
  static constexpr std::size_t max_entries = 100000;
  static constexpr std::size_t max_path_bytes = std::size_t{8} << 20;

  /// By name, with a directory before what is in it. A removed directory stands for its contents.
  std::vector<Change> entries{};
  bool truncated = false;

  static constexpr JsonSchema json_schema{"Changes"};
  static constexpr void json_fields(auto field) {
    field("changes", &Changes::entries);
    field("truncated", &Changes::truncated, {"Whether there are more than were listed"});
  }
};

}  // namespace hutch
