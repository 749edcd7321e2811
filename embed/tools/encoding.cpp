#include <algorithm>
#include <cstddef>

#include <fmt/core.h>

#include <hutch/embed/tools/encoding.hpp>
#include <hutch/messages/utf8.hpp>

namespace hutch::tools {

std::string_view wide_encoding(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("\xFF\xFE\0\0"sv) || start.starts_with("\0\0\xFE\xFF"sv)) {
    return "UTF-32";
  }
  return start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ? "UTF-16" : "";
}

std::optional<std::string> why_not_text(std::string_view content) {
  if (const auto encoding = wide_encoding(content); !encoding.empty()) {
    return fmt::format("The file is {}, not UTF-8", encoding);
  }
  if (content.find('\0') != std::string_view::npos) {
    return "The file holds NUL bytes, so it is binary, or UTF-16 without a byte-order mark";
  }
  if (is_utf8(content)) {
    return std::nullopt;
  }
  for (std::size_t number = 1;; ++number) {
    const auto line = content.substr(0, std::min(content.find('\n'), content.size()) + 1);
    if (!is_utf8(line)) {
      return fmt::format("The file is not UTF-8: line {} has bytes of another encoding", number);
    }
    content.remove_prefix(line.size());
  }
}

}  // namespace hutch::tools
