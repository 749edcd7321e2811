#pragma once

#include <optional>
#include <string>
#include <string_view>

// The file tools handle UTF-8 text. They recognize other content only to say what it is.
namespace hutch::tools {

inline constexpr std::string_view utf8_byte_order_mark = "\xEF\xBB\xBF";

/// "UTF-16" or "UTF-32" if a file begins with that encoding's byte-order mark, and else empty.
std::string_view wide_encoding(std::string_view start);

/// Why a whole file is not UTF-8 text, as a sentence without its full stop. Nothing if it is.
std::optional<std::string> why_not_text(std::string_view content);

}  // namespace hutch::tools
