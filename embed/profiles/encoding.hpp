#pragma once

#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>

namespace hutch::config {

/// A text file as UTF-8 with LF line ends. It may be UTF-8 or UTF-16 of either byte order, with or
/// without a byte-order mark. Anything else is `invalid_config`, at a line of `file`.
Result<std::string> decode_text(std::string_view bytes, std::string_view file);

}  // namespace hutch::config
