#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>

namespace hutch::tools {

/// Replaces the one occurrence of `old_text` and returns the line where it began. If there is not
/// exactly one, the error says what to send instead.
Result<std::size_t> replace_once(std::string& content, std::string_view old_text,
                                 std::string_view new_text);

}  // namespace hutch::tools
