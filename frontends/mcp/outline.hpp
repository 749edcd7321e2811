#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace hutch::mcp {

/// Follows a JSON text of any size and keeps only its top level, so that a message that is too
/// large or too deep to parse can still be refused under its id.
class Outline {
 public:
  void feed(std::string_view bytes);

  /// The top level, with each nested value emptied. It is cut off at 4 KiB.
  const std::string& text() const { return text_; }

  /// The deepest nesting so far.
  std::size_t deepest() const { return deepest_; }

 private:
  std::string text_;
  std::size_t depth_ = 0;
  std::size_t deepest_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace hutch::mcp
