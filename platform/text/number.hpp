#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace hutch {

/// The number that is the whole of `text`, if its type can hold it. An integer may have a `base`.
template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number, base...);
  return parsed.ec == std::errc{} && parsed.ptr == end ? std::optional{number} : std::nullopt;
}

}  // namespace hutch
