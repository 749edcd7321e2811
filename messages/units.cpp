#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/units.hpp>

namespace hutch {
namespace {

struct Unit {
  std::uint64_t factor = 1;
  /// In lower case, each between spaces.
  std::string_view spellings{};
};

constexpr std::array size_units{
    Unit{1, " b byte bytes "},
    Unit{1ULL << 10, " k kb ki kib kilobyte kilobytes kibibyte kibibytes "},
    Unit{1ULL << 20, " m mb mi mib megabyte megabytes mebibyte mebibytes "},
    Unit{1ULL << 30, " g gb gi gib gigabyte gigabytes gibibyte gibibytes "},
    Unit{1ULL << 40, " t tb ti tib terabyte terabytes tebibyte tebibytes "},
    Unit{1ULL << 50, " p pb pi pib petabyte petabytes pebibyte pebibytes "},
};

constexpr std::uint64_t second = 1000;
constexpr std::uint64_t minute = 60 * second;
constexpr std::uint64_t hour = 60 * minute;
constexpr std::uint64_t day = 24 * hour;

constexpr std::array duration_units{
    Unit{1, " ms msec msecs millisecond milliseconds "},
    Unit{second, " s sec secs second seconds "},
    Unit{minute, " m min mins minute minutes "},
    Unit{hour, " h hr hrs hour hours "},
    Unit{day, " d day days "},
    Unit{7 * day, " w week weeks "},
};

constexpr long double largest_size = 0x1p63L - 1;
constexpr long double longest_duration = 36525.0L * day;

constexpr std::string_view size_hint = "write one such as 4096, 512M or 1.5GiB";
constexpr std::string_view duration_hint = "write one such as 250ms, 30s, 5m or 1h30m";

/// A number, as `digits / scale` so that decimal fractions stay exact, and the word after it.
struct Quantity {
  long double digits = 0;
  long double scale = 1;
  std::string unit{};

  long double times(std::uint64_t factor) const { return std::ceil(digits * factor / scale); }
};

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// Takes the quantity that `text` starts with, and the spaces around it.
std::optional<Quantity> take_quantity(std::string_view& text) {
  Quantity quantity;
  bool any_digit = false;
  bool in_fraction = false;
  for (skip_spaces(text); !text.empty(); text.remove_prefix(1)) {
    if (is_digit(text[0])) {
      any_digit = true;
      quantity.digits = quantity.digits * 10 + (text[0] - '0');
      quantity.scale *= in_fraction ? 10 : 1;
    } else if (text[0] == '.' && !in_fraction) {
      in_fraction = true;
    } else if (text[0] != '_' || !any_digit) {
      break;
    }
  }
  for (skip_spaces(text); !text.empty(); text.remove_prefix(1)) {
    const auto lower = static_cast<char>(text[0] | ('a' - 'A'));
    if (lower < 'a' || lower > 'z') {
      break;
    }
    quantity.unit += lower;
  }
  skip_spaces(text);
  return any_digit ? std::optional{quantity} : std::nullopt;
}

std::optional<std::uint64_t> factor_of(std::string_view word, std::span<const Unit> units) {
  const auto spelling = fmt::format(" {} ", word);
  for (const Unit& unit : units) {
    if (unit.spellings.find(spelling) != std::string_view::npos) {
      return unit.factor;
    }
  }
  return std::nullopt;
}

}  // namespace

Result<std::uint64_t> parse_size(std::string_view text) {
  auto rest = text;
  const auto quantity = take_quantity(rest);
  if (!quantity || !rest.empty()) {
    return fail(Errc::invalid_argument, "'{}' is not a size; {}", text, size_hint);
  }
  const auto factor = factor_of(quantity->unit.empty() ? "b" : quantity->unit, size_units);
  if (!factor) {
    return fail(Errc::invalid_argument, "'{}' is not a size: there is no unit '{}'; {}", text,
                quantity->unit, size_hint);
  }
  const auto bytes = quantity->times(*factor);
  if (std::isnan(bytes) || bytes > largest_size) {
    return fail(Errc::invalid_argument, "The size '{}' is too large", text);
  }
  return static_cast<std::uint64_t>(bytes);
}

Result<Duration> parse_duration(std::string_view text) {
  auto rest = text;
  long double total = 0;
  bool first = true;
  do {
    const auto quantity = take_quantity(rest);
    const bool bare = quantity && quantity->unit.empty();
    if (!quantity || (bare && (!first || !rest.empty()))) {
      return fail(Errc::invalid_argument, "'{}' is not a duration; {}", text, duration_hint);
    }
    const auto factor = factor_of(bare ? "s" : quantity->unit, duration_units);
    if (!factor) {
      return fail(Errc::invalid_argument, "'{}' is not a duration: there is no unit '{}'; {}", text,
                  quantity->unit, duration_hint);
    }
    total += quantity->times(*factor);
    first = false;
  } while (!rest.empty());
  if (std::isnan(total) || total > longest_duration) {
    return fail(Errc::invalid_argument, "The duration '{}' is longer than a century", text);
  }
  return Duration{static_cast<Duration::rep>(total)};
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::array names{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  // From this amount on, rounding would print 1024.
  for (; amount >= 1023.95 && unit + 1 < names.size(); ++unit) {
    amount /= 1024;
  }
  return fmt::format("{} {}", std::round(amount * 10) / 10, names[unit]);
}

std::string format_duration(Duration duration) {
  if (duration.count() == 0) {
    return "0s";
  }
  const bool negative = duration.count() < 0;
  auto rest = static_cast<std::uint64_t>(duration.count());
  rest = negative ? -rest : rest;
  std::string text = negative ? "-" : "";
  for (const Unit& unit :
       {Unit{day, "d"}, Unit{hour, "h"}, Unit{minute, "m"}, Unit{second, "s"}, Unit{1, "ms"}}) {
    if (rest >= unit.factor) {
      text += fmt::format("{}{}", rest / unit.factor, unit.spellings);
      rest %= unit.factor;
    }
  }
  return text;
}

}  // namespace hutch
