#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <hutch/embed/tools/text.hpp>

namespace hutch::tools {

/// Keeps a range of lines of a file that passes through it, however large the file is. It numbers
/// them as `cat -n` does.
class LineWindow {
 public:
  /// Lines are counted from 1.
  LineWindow(std::uint64_t first, Budget budget) : first_(first), budget_(budget) {}

  void feed(std::string_view chunk);

  /// Whether more of the file follows than fits, so that feeding can end.
  bool overflowed() const { return overflowed_; }

  /// The lines as valid UTF-8, with a note unless they are the whole file.
  std::string text() const;

  /// Whether the lines that were kept are valid UTF-8.
  bool is_utf8() const;

 private:
  std::uint64_t first_;
  Budget budget_;
  /// The line that the next byte belongs to, and whether some of it has passed.
  std::uint64_t line_ = 1;
  bool within_line_ = false;
  std::string kept_;
  bool overflowed_ = false;
};

}  // namespace hutch::tools
