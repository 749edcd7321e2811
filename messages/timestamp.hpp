#pragma once

#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>
#include <hutch/messages/time.hpp>

namespace hutch {

/// RFC 3339 in UTC, to the millisecond: "2030-01-31T09:05:00.250Z".
std::string format_time(Time time);

/// Reads RFC 3339, with any offset and any fraction.
Result<Time> parse_time(std::string_view text);

}  // namespace hutch
