#pragma once

#include <string>
#include <string_view>

namespace hutch::tools {

/// `text` with LF in place of each CRLF.
std::string with_lf(std::string_view text);

/// Gives `text`, whose lines end in LF, the line ends of `original`, which it is to replace. If
/// `original` has both kinds, a line that it also has keeps its end, and a new line gets the end of
/// the line that was in its place.
std::string with_line_ends_of(std::string_view original, std::string_view text);

}  // namespace hutch::tools
