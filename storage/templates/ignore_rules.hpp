#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hutch::storage {

/// The patterns of a .dockerignore file. Paths are relative to the build context.
class IgnoreRules {
 public:
  explicit IgnoreRules(std::string_view text = {});

  /// The last pattern that matches the path, or a directory above it, decides.
  bool ignores(std::string_view path) const;

  /// Whether a pattern with `!` could take something in this directory back in.
  bool may_keep_within(std::string_view directory) const;

 private:
  struct Rule {
    std::vector<std::string> names{};
    bool keeps = false;
  };

  std::vector<Rule> rules_;
};

/// Whether one name of a path fits a pattern with `*`, `?` and `[...]`.
bool matches_name(const std::string& pattern, const std::string& name);

}  // namespace hutch::storage
