#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>
#include <hutch/messages/time.hpp>

namespace hutch {

/// Reads a number of bytes: `4096`, `512M`, `512 MiB`, `1.5g`. Every unit is a power of 1024.
Result<std::uint64_t> parse_size(std::string_view text);

/// Reads `90s`, `2m`, `1.5 hours`, `250ms` or `1h30m`. A bare number is seconds. A fraction of a
/// millisecond rounds up, so that only zero gives zero.
Result<Duration> parse_duration(std::string_view text);

/// Formats a size for people, to one decimal place: "17 B", "512 MiB", "1.5 GiB".
std::string format_size(std::uint64_t bytes);

/// Formats a duration exactly, as `parse_duration` reads it: "250ms", "30s", "1h30m".
std::string format_duration(Duration duration);

}  // namespace hutch
