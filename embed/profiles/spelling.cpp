#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include <fmt/core.h>

#include <hutch/embed/profiles/spelling.hpp>
#include <hutch/messages/utf8.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::config {
namespace {

// A session can send a name of any length, and comparing takes quadratic time.
constexpr std::size_t max_word_bytes = 80;

std::string letters_of(std::string_view word) {
  auto letters = fold(word);
  std::erase_if(letters,
                [](char letter) { return letter == '_' || letter == '-' || letter == ' '; });
  return letters;
}

/// Turns full-width letters, digits and signs into ASCII, and leaves out spaces that are not ASCII
/// and characters that have no width.
std::string as_it_looks(std::string_view word) {
  constexpr std::array<std::string_view, 8> blanks{"\u00a0", "\u00ad", "\u200b", "\u200c",
                                                   "\u200d", "\u2060", "\u3000", "\ufeff"};
  std::string plain;
  while (!word.empty()) {
    const auto* blank =
        std::ranges::find_if(blanks, [&](auto mark) { return word.starts_with(mark); });
    const auto three = word.substr(0, 3);
    if (blank != blanks.end()) {
      word.remove_prefix(blank->size());
    } else if (three.size() == 3 && three >= "\uff01" && three <= "\uff5e") {
      // U+FF01 to U+FF5E are in the order of '!' to '~'.
      plain += static_cast<char>(' ' + ((three[1] & 1) << 6) + (three[2] & 0x3f));
      word.remove_prefix(3);
    } else {
      plain += word.front();
      word.remove_prefix(1);
    }
  }
  return plain;
}

using Letters = std::vector<std::string>;

/// The characters of a name, so that one of several bytes counts as one.
Letters characters_of(std::string_view word) {
  Letters characters;
  for (const char byte : letters_of(as_it_looks(utf8_head(word, max_word_bytes)))) {
    if (characters.empty() || (byte & 0xc0) != 0x80) {
      characters.emplace_back();
    }
    characters.back() += byte;
  }
  return characters;
}

/// How many slips turn one into the other. A slip is a letter that is missing, extra or wrong, or
/// a swap of two neighbours.
std::size_t count_slips(const Letters& from, const Letters& to) {
  std::vector slips(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  std::iota(slips[0].begin(), slips[0].end(), 0);
  for (std::size_t i = 1; i <= from.size(); ++i) {
    slips[i][0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      slips[i][j] = std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1,
                              slips[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        slips[i][j] = std::min(slips[i][j], slips[i - 2][j - 2] + 1);
      }
    }
  }
  return slips.back().back();
}

/// Whether one begins or ends with the other, as `memory` with `mem` and `max_memory` with
/// `memory`.
bool one_is_part(const Letters& left, const Letters& right) {
  constexpr std::size_t min_start = 3;
  constexpr std::size_t min_end = 4;
  const auto size = std::min(left.size(), right.size());
  const auto count = static_cast<std::ptrdiff_t>(size);
  return (size >= min_start && std::equal(left.begin(), left.begin() + count, right.begin())) ||
         (size >= min_end && std::equal(left.rbegin(), left.rbegin() + count, right.rbegin()));
}

}  // namespace

std::string fold(std::string_view name) {
  return to_lower(trim(name));
}

bool same_word(std::string_view left, std::string_view right) {
  return letters_of(left) == letters_of(right);
}

std::string nearest(std::string_view word, const std::vector<std::string>& names) {
  constexpr std::size_t letters_per_slip = 3;
  const auto typed = characters_of(word);
  std::string best;
  auto fewest = std::numeric_limits<std::size_t>::max();
  for (const auto& name : names) {
    const auto meant = characters_of(name);
    const auto slips = count_slips(typed, meant);
    const bool close = slips * letters_per_slip <= std::max(typed.size(), meant.size()) ||
                       one_is_part(typed, meant);
    if (close && slips < fewest) {
      best = name;
      fewest = slips;
    }
  }
  return best;
}

std::string join(const std::vector<std::string>& parts) {
  std::string text;
  for (const auto& part : parts) {
    text += (text.empty() ? "" : ", ") + part;
  }
  return text;
}

std::string unknown_with_guess(std::string_view what, std::string_view word,
                               std::string_view guess) {
  const auto is_ascii = [](unsigned char letter) { return letter < 0x80; };
  // Full-width letters and no-break spaces look just like the name that was meant.
  return fmt::format(
      "unknown {} '{}'{}.{}", what, utf8_head(word, max_word_bytes),
      std::ranges::all_of(word, is_ascii) ? "" : ", with characters that are not ASCII",
      guess.empty() ? "" : fmt::format(" Did you mean '{}'?", guess));
}

std::string unknown(std::string_view what, std::string_view word,
                    const std::vector<std::string>& names) {
  auto text = unknown_with_guess(what, word, nearest(word, names));
  if (names.empty()) {
    text.pop_back();
    return text;
  }
  return fmt::format("{} The choices are: {}", text, join(names));
}

}  // namespace hutch::config
