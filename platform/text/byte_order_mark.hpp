#pragma once

#include <string_view>

namespace hutch {

/// Some editors begin a UTF-8 file with this.
inline constexpr std::string_view utf8_byte_order_mark = "\xEF\xBB\xBF";

inline std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with(utf8_byte_order_mark) ? utf8_byte_order_mark.size() : 0);
}

}  // namespace hutch
