#pragma once

#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>

namespace hutch::monty {

/// What to print for an encoded final value: nothing for None or an empty string, text as it is,
/// and all else as JSON indented by two spaces. It ends in a newline.
Result<std::string> printed_value(std::string_view encoded);

}  // namespace hutch::monty
