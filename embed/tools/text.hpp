#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Turns what programs print into what a model can read.
namespace hutch::tools {

/// How much text one reply may hold.
struct Budget {
  std::size_t lines = 200;
  /// About 2,000 tokens.
  std::size_t bytes = 8'000;
};

/// About 20,000 tokens, which MCP clients still pass on whole.
inline constexpr std::size_t max_reply_bytes = 80'000;

/// The budget for a number of lines that a model asks for. Zero, or more than the default, raises
/// the bytes to `max_reply_bytes`.
Budget budget_for(std::optional<std::int64_t> lines);

/// What a terminal would leave to read: valid UTF-8 with no escape sequence and no control
/// character but tab and line feed, and only the last version of a line that was redrawn. Whatever
/// kept two words apart still does: a control character such as NUL becomes its symbol, and a move
/// of the cursor a space or a line feed.
std::string plain_text(std::string_view bytes);

/// The start of `text` that fits: whole lines, unless the first one alone is too long.
std::string_view head_of(std::string_view text, Budget budget);

/// The end of `text` that fits: whole lines, unless the last one alone is too long.
std::string_view tail_of(std::string_view text, Budget budget);

/// An unfinished last line counts.
std::size_t count_lines(std::string_view text);

/// A file's name on one line. One with a control character is in quotes, escaped as in JSON.
std::string shown_name(std::string_view name);

/// The start of a text on one short line, with "..." for the rest.
std::string abridged(std::string_view text, std::size_t bytes = 80);

}  // namespace hutch::tools
