#include <algorithm>
#include <cstring>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <hutch/embed/tools/edit.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::tools {
namespace {

constexpr std::size_t max_matches_shown = 10;

/// Where the first few matches begin, overlapping ones too. Unlike `find`, memmem is linear.
std::vector<std::size_t> matches(std::string_view content, std::string_view wanted) {
  std::vector<std::size_t> found;
  for (auto rest = content; found.size() <= max_matches_shown;) {
    const auto* at =
        static_cast<const char*>(::memmem(rest.data(), rest.size(), wanted.data(), wanted.size()));
    if (at == nullptr) {
      break;
    }
    found.push_back(static_cast<std::size_t>(at - content.data()));
    rest = content.substr(found.back() + 1);
  }
  return found;
}

std::size_t line_at(std::string_view content, std::size_t offset) {
  return static_cast<std::size_t>(std::ranges::count(content.substr(0, offset), '\n')) + 1;
}

std::string without(std::string_view text, std::string_view letters) {
  std::string rest{text};
  std::erase_if(rest, [&](char letter) { return letters.find(letter) != std::string_view::npos; });
  return rest;
}

std::string_view why_absent(std::string_view content, std::string_view wanted) {
  const auto matches_without = [&](std::string_view letters) {
    const auto bare = without(wanted, letters);
    return !bare.empty() && !matches(without(content, letters), bare).empty();
  };
  if (matches_without("\r")) {
    return "It would match but for the line ends: mind \\r\\n and \\n";
  }
  if (matches_without(" \t\r\n")) {
    return "It would match but for white space: copy the spaces, tabs and line ends exactly";
  }
  return "Read the file again, and copy the text exactly";
}

Failure ambiguous(std::string_view content, std::vector<std::size_t> found) {
  const bool more = found.size() > max_matches_shown;
  found.resize(std::min(found.size(), max_matches_shown));
  std::ranges::transform(found, found.begin(), [&](auto at) { return line_at(content, at); });
  return fail(Errc::invalid_argument,
              "old_string occurs {}{} times, at lines {}{}. Include more of the text around it, so "
              "that it occurs once",
              more ? "more than " : "", found.size(), fmt::join(found, ", "), more ? ", ..." : "");
}

}  // namespace

Result<std::size_t> replace_once(std::string& content, std::string_view old_text,
                                 std::string_view new_text) {
  if (old_text.empty()) {
    return fail(Errc::invalid_argument,
                "old_string is empty. To write a whole file, use write_file");
  }
  if (old_text == new_text) {
    return fail(Errc::invalid_argument, "old_string and new_string are the same");
  }
  const auto found = matches(content, old_text);
  if (found.empty()) {
    return fail(Errc::invalid_argument, "old_string was not found in the file. {}",
                why_absent(content, old_text));
  }
  if (found.size() > 1) {
    return ambiguous(content, found);
  }
  content.replace(found[0], old_text.size(), new_text);
  return line_at(content, found[0]);
}

}  // namespace hutch::tools
