#pragma once

#include <string>
#include <string_view>
#include <vector>

// Small functions on text. They know only ASCII, and ignore the locale.

namespace hutch {

/// `text` without any of `blanks` at its start or its end.
std::string_view trim(std::string_view text, std::string_view blanks = " \t\r\n");

/// `text` without any of `blanks` at its end.
std::string_view trim_end(std::string_view text, std::string_view blanks = " \t\r\n");

/// The non-empty stretches of `text` between any of the `separators`.
std::vector<std::string_view> split_fields(std::string_view text,
                                           std::string_view separators = " \n");

std::string to_lower(std::string_view text);

bool equals_ignoring_case(std::string_view left, std::string_view right);

/// Two lower-case digits for each byte, which sort as the bytes do.
std::string to_hex(std::string_view bytes);

/// Escapes all but letters, digits and `-._~`, for use as one path segment or one query value.
std::string percent_encode(std::string_view text);

/// Undoes `%XX`. A malformed escape stays as it is.
std::string percent_decode(std::string_view text);

/// The one word of a POSIX shell that stands for `text`.
std::string shell_quoted(std::string_view text);

/// An environment variable's value, which is empty if it is not set.
std::string environment_variable(const char* name);

}  // namespace hutch
