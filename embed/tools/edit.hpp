#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>
#include <hutch/platform/text/byte_order_mark.hpp>

// The file tools handle UTF-8 text. They recognize other content only to say what it is.
namespace hutch::tools {

/// "UTF-16" or "UTF-32" if a file begins with that encoding's byte-order mark, and else empty.
std::string_view wide_encoding(std::string_view start);

struct Edit {
  std::string old_text{};
  std::string new_text{};
  /// Replaces every occurrence. Otherwise there must be exactly one.
  bool all = false;
};

struct Edited {
  /// Where the first occurrence began.
  std::size_t line = 0;
  std::size_t replacements = 0;
};

/// Changes `content`, or says what to send instead. LF and CRLF match each other, and the new text
/// gets the line ends of the lines that it replaces. Content that is not UTF-8 text is refused.
Result<Edited> apply_edit(std::string& content, const Edit& edit);

/// What to write so that a file which holds `old_content` holds `text`: the text, with the file's
/// byte-order mark and line ends. Text that has a CRLF of its own keeps its line ends as they are.
/// Content that is not UTF-8 text is refused.
Result<std::string> replace_whole(std::string_view old_content, std::string_view text);

}  // namespace hutch::tools
