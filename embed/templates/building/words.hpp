#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/command.hpp>

// The part of the shell's syntax that a Dockerfile's instructions have.

namespace hutch::building {

/// Splits text at the blanks that are neither quoted nor escaped. The words keep their quotes.
std::vector<std::string_view> split_words(std::string_view text, char escape);

/// Removes quotes and escapes, and replaces `$NAME`, `${NAME}` and the forms with `-`, `+`, `?`,
/// `#` and `%`. A variable that is not set is empty.
Result<std::string> expand_word(std::string_view word, const Env& variables, char escape);

/// The same for the body of a heredoc, in which quotes are ordinary characters.
Result<std::string> expand_document(std::string_view text, const Env& variables);

}  // namespace hutch::building
