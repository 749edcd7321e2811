#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <hutch/messages/files.hpp>
#include <hutch/messages/json_fields.hpp>
#include <hutch/messages/time.hpp>

// What `Files::find` and `Files::grep` take and give. Both leave out what .gitignore files name,
// and enter no symlink and no version control's own directory, such as .git.
namespace hutch {

/// The most that a search's `limit` may be.
inline constexpr std::uint32_t max_search_results = 10'000;

/// The most lines of context on either side of a match.
inline constexpr std::uint32_t max_context_lines = 100;

/// What a search passed over. An ignored directory counts once.
struct LeftOut {
  std::uint64_t ignored = 0;
  std::uint64_t unreadable = 0;
  std::uint64_t binary = 0;
  /// The search ran out of time, or met a directory with more names than it can hold.
  bool incomplete = false;

  static constexpr JsonSchema json_schema{"LeftOut"};
  static constexpr void json_fields(auto field) {
    field("ignored", &LeftOut::ignored, {"An ignored directory counts once"});
    field("unreadable", &LeftOut::unreadable);
    field("binary", &LeftOut::binary);
    field("incomplete", &LeftOut::incomplete, {"Whether the search ran out of time or room"});
  }
};

/// Which entries `find` gives first, and so which it keeps if there are too many.
enum class FileOrder : std::uint8_t { path, newest, shallowest };

struct FileQuery {
  /// The directory to search.
  std::string path = ".";
  /// Patterns as in a .gitignore file, which may also hold `{a,b}`. An entry must match one, if
  /// there is any, and none of those that begin with `!`.
  std::vector<std::string> globs{};
  bool include_ignored = false;
  /// Whether directories are among the entries.
  bool directories = false;
  /// How many levels to search. Zero means all.
  std::uint32_t depth = 0;
  FileOrder order = FileOrder::path;
  std::uint32_t limit = 1000;
};

struct FoundFile {
  /// Relative to the directory that was searched.
  std::string path{};
  FileType type = FileType::file;
  std::uint64_t size = 0;
  Time modified_at{};
  std::string symlink_target{};

  static constexpr void json_fields(auto field) {
    field("path", &FoundFile::path, {"Relative to the directory"});
    field("type", &FoundFile::type);
    field("size", &FoundFile::size);
    field("modified_at", &FoundFile::modified_at);
    field("symlink_target", &FoundFile::symlink_target, {.form = JsonForm::optional_text});
  }
};

struct FoundFiles {
  /// The query's path, made absolute.
  std::string directory{};
  std::vector<FoundFile> entries{};
  /// How many there are, those past the limit too.
  std::uint64_t total = 0;
  LeftOut left_out{};

  static constexpr JsonSchema json_schema{"FoundFiles"};
  static constexpr void json_fields(auto field) {
    field("directory", &FoundFiles::directory);
    field("entries", &FoundFiles::entries);
    field("total", &FoundFiles::total, {"How many there are, those past the limit too"});
    field("left_out", &FoundFiles::left_out);
  }
};

/// What `grep` says of each file that matches.
enum class GrepDetail : std::uint8_t { lines, counts, names };

struct TextQuery {
  /// A regular expression in RE2's syntax.
  std::string pattern{};
  /// A directory, or one file.
  std::string path = ".";
  /// As in `FileQuery`.
  std::vector<std::string> globs{};
  bool include_ignored = false;
  bool ignore_case = false;
  /// Takes the pattern as plain text.
  bool literal = false;
  /// Lets a match span lines, and `.` match a line's end.
  bool multiline = false;
  GrepDetail detail = GrepDetail::lines;
  /// Lines of context.
  std::uint32_t before = 0;
  std::uint32_t after = 0;
  /// These count matching lines, or files if `detail` asks for no lines.
  std::uint64_t offset = 0;
  std::uint32_t limit = 1000;
};

struct FoundLine {
  /// Counted from 1.
  std::uint64_t number = 0;
  /// Valid UTF-8, without the line's end. Of a long line, the 500 bytes around the match.
  std::string text{};
  /// False for a line of context.
  bool matches = true;

  static constexpr void json_fields(auto field) {
    field("number", &FoundLine::number);
    field("text", &FoundLine::text, {"Of a long line, the 500 bytes around the match"});
    field("matches", &FoundLine::matches, {"False for a line of context"});
  }
};

struct FileMatches {
  /// Relative to the directory that was searched, or empty if the query named this file.
  std::string path{};
  /// With `GrepDetail::counts`, how many lines match.
  std::uint64_t count = 0;
  std::vector<FoundLine> lines{};

  static constexpr void json_fields(auto field) {
    field("path", &FileMatches::path, {"Relative to the directory, or empty for the file itself"});
    field("count", &FileMatches::count, {"How many lines match, if counts were asked for"});
    field("lines", &FileMatches::lines);
  }
};

struct FoundText {
  /// By name, directory by directory.
  std::vector<FileMatches> files{};
  /// Whether more matches follow. The search then ends early, and `left_out` is not counted.
  bool truncated = false;
  LeftOut left_out{};

  static constexpr JsonSchema json_schema{"FoundText"};
  static constexpr void json_fields(auto field) {
    field("files", &FoundText::files);
    field("truncated", &FoundText::truncated, {"Whether more matches follow"});
    field("left_out", &FoundText::left_out);
  }
};

}  // namespace hutch
