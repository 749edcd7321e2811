#include <algorithm>
#include <cstddef>
#include <unordered_map>
#include <vector>

#include <hutch/embed/tools/line_ends.hpp>

namespace hutch::tools {
namespace {

/// Calls `visit` with each line that has an LF, without that LF. Returns what follows the last.
template <class Visit>
std::string_view for_each_line(std::string_view text, Visit visit) {
  for (auto end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    visit(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  return text;
}

std::string_view without_cr(std::string_view line) {
  return line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0));
}

/// Where the lines with one text are in the original, and how many of them have been matched.
struct Occurrences {
  std::vector<std::size_t> lines{};
  std::size_t matched = 0;
};

}  // namespace

std::string with_lf(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  const auto rest = for_each_line(
      text, [&](std::string_view line) { result.append(without_cr(line)).push_back('\n'); });
  result += rest;
  return result;
}

std::string with_line_ends_of(std::string_view original, std::string_view text) {
  std::vector<bool> is_crlf;
  for_each_line(original, [&](std::string_view line) { is_crlf.push_back(line.ends_with('\r')); });
  const auto crlf_count = std::count(is_crlf.begin(), is_crlf.end(), true);
  if (crlf_count == 0) {
    return std::string{text};
  }
  std::unordered_map<std::string_view, Occurrences> known;
  if (crlf_count < std::ssize(is_crlf)) {
    std::size_t number = 0;
    for_each_line(original, [&](std::string_view line) {
      known[without_cr(line)].lines.push_back(number++);
    });
  }
  std::string result;
  std::size_t next = 0;
  const auto rest = for_each_line(text, [&](std::string_view line) {
    if (const auto found = known.find(line);
        found != known.end() && found->second.matched < found->second.lines.size()) {
      next = found->second.lines[found->second.matched++];
    }
    result.append(line).append(is_crlf[std::min(next++, is_crlf.size() - 1)] ? "\r\n" : "\n");
  });
  result += rest;
  return result;
}

}  // namespace hutch::tools
