#include <algorithm>
#include <limits>
#include <utility>

#include <hutch/embed/tools/text.hpp>
#include <hutch/messages/utf8.hpp>

namespace hutch::tools {
namespace {

constexpr char escape = '\x1b';

std::size_t skip_range(std::string_view text, std::size_t at, char first, char last) {
  while (at < text.size() && text[at] >= first && text[at] <= last) {
    ++at;
  }
  return at;
}

/// The length of the ECMA-48 sequence that `text` begins with. None reaches past its line, so one
/// that is never closed hides little.
std::size_t sequence_length(std::string_view text) {
  const char kind = text.size() > 1 ? text[1] : '\0';
  if (std::string_view{"]PX^_"}.find(kind) != std::string_view::npos) {
    // The bell or the ESC \ that ends it is then dropped in its own right.
    return std::min(text.find_first_of("\a\x1b\n", 2), text.size());
  }
  const auto end = kind == '[' ? skip_range(text, 2, ' ', '?') : skip_range(text, 1, ' ', '/');
  const bool has_final = end < text.size() && text[end] >= '0' && text[end] <= '~';
  return has_final ? end + 1 : end;
}

/// The length of the control character or sequence that valid UTF-8 begins with, or zero.
std::size_t control_length(std::string_view text) {
  const auto byte = static_cast<unsigned char>(text[0]);
  if (byte == escape) {
    return sequence_length(text);
  }
  if (byte == 0xc2 && static_cast<unsigned char>(text[1]) < 0xa0) {
    return 2;
  }
  return (byte < ' ' && byte != '\t' && byte != '\n') || byte == 0x7f ? 1 : 0;
}

}  // namespace

Budget budget_for(std::optional<std::int64_t> lines) {
  const Budget usual;
  if (!lines) {
    return usual;
  }
  const auto count =
      *lines == 0 ? std::numeric_limits<std::size_t>::max() : static_cast<std::size_t>(*lines);
  return {count, count > usual.lines ? max_reply_bytes : usual.bytes};
}

std::string plain_text(std::string_view bytes) {
  const auto valid = to_utf8(bytes);
  std::string plain;
  plain.reserve(valid.size());
  std::size_t line_start = 0;
  bool redraws = false;
  for (std::string_view rest = valid; !rest.empty();) {
    const char first = rest[0];
    const auto control = control_length(rest);
    rest.remove_prefix(std::max<std::size_t>(control, 1));
    if (first == '\r') {
      redraws = true;
    } else if (first == '\b' && plain.size() > line_start) {
      plain.resize(utf8_head(plain, plain.size() - 1).size());
    } else if (first == '\n') {
      plain += first;
      line_start = plain.size();
    } else if (control == 0) {
      plain.resize(std::exchange(redraws, false) ? line_start : plain.size());
      plain += first;
    }
  }
  return plain;
}

std::string_view tail_of(std::string_view text, Budget budget) {
  auto start = text.size();
  for (std::size_t lines = 0; lines < budget.lines && start > 0; ++lines) {
    const auto earlier = text.substr(0, start - 1).rfind('\n') + 1;
    if (text.size() - earlier > budget.bytes) {
      return lines == 0 ? utf8_tail(text, budget.bytes) : text.substr(start);
    }
    start = earlier;
  }
  return text.substr(start);
}

std::size_t count_lines(std::string_view text) {
  const auto ends = static_cast<std::size_t>(std::ranges::count(text, '\n'));
  return text.empty() || text.ends_with('\n') ? ends : ends + 1;
}

std::string abridged(std::string_view text, std::size_t bytes) {
  const auto head = utf8_head(text, bytes);
  auto line = plain_text(head);
  std::ranges::replace(line, '\n', ' ');
  return head.size() < text.size() ? line + "..." : line;
}

}  // namespace hutch::tools
