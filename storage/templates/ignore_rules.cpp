#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include <hutch/platform/text/byte_order_mark.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/templates/ignore_rules.hpp>

namespace hutch::storage {
namespace {

constexpr std::string_view any_directories = "**";

struct PatternMatch {
  /// It matches the path or a directory above it.
  bool covers = false;
  /// It may match something beneath the path.
  bool goes_on = false;
};

PatternMatch match_pattern(const std::vector<std::string>& pattern,
                           const std::vector<std::string>& path) {
  PatternMatch match;
  // `reached[n]` says that the pattern so far matches the first n names of the path.
  std::vector<bool> reached(path.size() + 1);
  reached[0] = true;
  for (const std::string& part : pattern) {
    match.goes_on = match.goes_on || reached.back();
    if (part == any_directories) {
      std::fill(std::find(reached.begin(), reached.end(), true), reached.end(), true);
      continue;
    }
    for (std::size_t count = path.size(); count > 0; --count) {
      reached[count] = reached[count - 1] && matches_name(part, path[count - 1]);
    }
    reached[0] = false;
  }
  match.covers = std::find(reached.begin() + 1, reached.end(), true) != reached.end();
  return match;
}

}  // namespace

bool matches_name(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

IgnoreRules::IgnoreRules(std::string_view text) {
  for (std::string_view line : split_fields(without_byte_order_mark(text), "\r\n")) {
    if (line.starts_with('#')) {
      continue;
    }
    line = trim(line);
    Rule rule{.keeps = line.starts_with('!')};
    const std::filesystem::path pattern = trim(line.substr(rule.keeps ? 1 : 0));
    for (std::string& name : path_names(pattern.lexically_normal().native())) {
      // `**.log` reaches any depth, as `**/*.log` does.
      if (name.starts_with(any_directories) && name != any_directories) {
        rule.names.emplace_back(any_directories);
      }
      rule.names.push_back(std::move(name));
    }
    // `folder/**` matches what is in the folder, and not the folder itself.
    if (!rule.names.empty() && rule.names.back() == any_directories) {
      rule.names.back() = "*";
    }
    rules_.push_back(std::move(rule));
  }
}

bool IgnoreRules::ignores(std::string_view path) const {
  const auto names = path_names(path);
  const auto last = std::find_if(rules_.rbegin(), rules_.rend(), [&](const Rule& rule) {
    return match_pattern(rule.names, names).covers;
  });
  return last != rules_.rend() && !last->keeps;
}

bool IgnoreRules::may_keep_within(std::string_view directory) const {
  const auto names = path_names(directory);
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    return rule.keeps && match_pattern(rule.names, names).goes_on;
  });
}

}  // namespace hutch::storage
