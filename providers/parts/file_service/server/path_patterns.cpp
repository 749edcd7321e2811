#include <fnmatch.h>

#include <algorithm>

#include <hutch/platform/text/byte_order_mark.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/file_service/server/path_patterns.hpp>
#include <hutch/providers/parts/file_service/server/wire.hpp>

namespace hutch::file_server {
namespace {

constexpr std::string_view any_names = "**";

/// A set of characters as bits. Some share a bit, which only lets more through to `fnmatch`.
std::uint64_t letters_of(std::string_view text) {
  std::uint64_t letters = 0;
  for (const unsigned char letter : text) {
    letters |= letter == '*' || letter == '?' ? 0 : std::uint64_t{1} << (letter % 61U);
  }
  return letters;
}

bool matches_parts(const std::vector<std::string>& parts, std::span<const std::string> names) {
  // After a mismatch only the last `**` takes one name more, so the time is never exponential.
  std::size_t part = 0;
  std::size_t after_stars = 0;
  std::size_t taken = 0;
  for (std::size_t name = 0; name < names.size();) {
    if (part < parts.size() && parts[part] == any_names) {
      after_stars = ++part;
      taken = name;
    } else if (part < parts.size() && ::fnmatch(parts[part].c_str(), names[name].c_str(), 0) == 0) {
      ++part;
      ++name;
    } else if (after_stars > 0) {
      part = after_stars;
      name = ++taken;
    } else {
      return false;
    }
  }
  return part == parts.size();
}

}  // namespace

void PathPatterns::add(std::string_view pattern) {
  Pattern added{.negated = pattern.starts_with('!'), .directories_only = pattern.ends_with('/')};
  pattern = trim_end(pattern.substr(added.negated ? 1 : 0), "/");
  if (pattern.empty() || pattern.size() > max_path_bytes) {
    return;
  }
  added.anchored = pattern.find('/') != std::string_view::npos;
  for (const auto part : split_fields(pattern, "/")) {
    added.parts.emplace_back(part);
  }
  // `folder/**` matches what is in the folder, and not the folder itself.
  if (added.parts.back() == any_names) {
    added.parts.emplace_back("*");
  }
  const std::string_view last = added.parts.back();
  added.letters = letters_of(last.substr(0, last.find_first_of("[\\")));
  patterns_.push_back(std::move(added));
}

void PathPatterns::add_file(std::string_view text) {
  for (auto line : split_fields(without_byte_order_mark(text), "\n")) {
    line.remove_suffix(line.ends_with('\r') ? 1 : 0);
    const auto bare = trim_end(line, " ");
    if (!line.starts_with('#')) {
      // A backslash keeps the space after it.
      add(line.substr(0, bare.size() + (bare.ends_with('\\') ? 1 : 0)));
    }
  }
}

std::optional<bool> PathPatterns::verdict(const PatternSubject& subject,
                                          const KeepGoing& keep_going) const {
  const auto absent = ~letters_of(subject.names.back());
  const auto relative = subject.names.subspan(depth_);
  std::size_t tried = 0;
  for (auto pattern = patterns_.rbegin(); pattern != patterns_.rend(); ++pattern) {
    if ((pattern->letters & absent) != 0 || (pattern->directories_only && !subject.is_directory)) {
      continue;
    }
    if (++tried % 16 == 0 && !keep_going()) {
      break;
    }
    if (matches_parts(pattern->parts, pattern->anchored ? relative : relative.last(1))) {
      return !pattern->negated;
    }
  }
  return std::nullopt;
}

}  // namespace hutch::file_server
