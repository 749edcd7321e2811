#include <algorithm>
#include <numeric>
#include <utility>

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

// The distance counts only insertions and deletions, so that a swap of neighbouring letters costs
// no more than one wrong letter.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    auto diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const auto cost = letter == to[at - 1] ? diagonal : std::min(row[at], row[at - 1]) + 1;
      diagonal = std::exchange(row[at], cost);
    }
  }
  return row.back();
}

}  // namespace

std::string fold(std::string_view name) {
  return to_lower(trim(name));
}

bool same_word(std::string_view left, std::string_view right) {
  return letters_of(left) == letters_of(right);
}

std::string nearest(std::string_view word, const std::vector<std::string>& names) {
  const auto letters = letters_of(word.substr(0, max_word_bytes));
  // The distance is taken relative to the lengths, or a short name would be near to everything.
  const auto distance = [&](const std::string& name) {
    const auto other = letters_of(name);
    return static_cast<double>(edit_distance(letters, other)) /
           static_cast<double>(letters.size() + other.size() + 1);
  };
  return *std::min_element(names.begin(), names.end(), [&](const auto& left, const auto& right) {
    return distance(left) < distance(right);
  });
}

std::string join(const std::vector<std::string>& parts) {
  std::string text;
  for (const auto& part : parts) {
    text += (text.empty() ? "" : ", ") + part;
  }
  return text;
}

std::string unknown(std::string_view what, std::string_view word,
                    const std::vector<std::string>& names) {
  const auto is_ascii = [](unsigned char letter) { return letter < 0x80; };
  // Full-width letters and no-break spaces look just like the name that was meant.
  auto text = fmt::format("unknown {} '{}'{}", what, utf8_head(word, max_word_bytes),
                          std::all_of(word.begin(), word.end(), is_ascii)
                              ? ""
                              : ", with characters that are not ASCII");
  if (names.empty()) {
    return text;
  }
  return fmt::format("{}. Did you mean '{}'? The choices are: {}", text, nearest(word, names),
                     join(names));
}

}  // namespace hutch::config
