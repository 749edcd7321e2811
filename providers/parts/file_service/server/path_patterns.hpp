#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/providers/parts/file_service/server/root.hpp>

namespace hutch::file_server {

/// An entry, as patterns are matched against it.
struct PatternSubject {
  /// The names of its path from the root. There is at least one.
  std::span<const std::string> names{};
  bool is_directory = false;
};

/// Patterns in the syntax of .gitignore, which belong to one directory.
class PathPatterns {
 public:
  /// `depth` is how many names that directory's path has.
  explicit PathPatterns(std::size_t depth) : depth_(depth) {}

  void add(std::string_view pattern);

  /// Adds each pattern of a .gitignore file.
  void add_file(std::string_view text);

  bool empty() const { return patterns_.empty(); }

  /// The last pattern that matches decides: false if it begins with `!`, and otherwise true. There
  /// is no verdict if none matches, or `keep_going` says no.
  std::optional<bool> verdict(const PatternSubject& subject, const KeepGoing& keep_going) const;

 private:
  struct Pattern {
    /// The characters that the entry's own name must have, which rules out most patterns quickly.
    std::uint64_t letters = 0;
    /// One for each name. `**` stands for any number of names.
    std::vector<std::string> parts{};
    /// A pattern without a slash is matched against the entry's own name, at any depth.
    bool anchored = false;
    bool negated = false;
    bool directories_only = false;
  };

  std::size_t depth_;
  std::vector<Pattern> patterns_;
};

}  // namespace hutch::file_server
