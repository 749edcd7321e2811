#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hutch::search {

/// Makes one file's bytes the same text however it was saved: UTF-8, with no byte-order mark, and
/// with LF for CRLF. Bytes of an encoding that has no mark stay as they are.
class TextDecoder {
 public:
  /// Appends to `text`, whose last character must be the last that this gave, if that was a CR.
  void feed(std::string_view bytes, std::string& text);

 private:
  enum class Encoding : std::uint8_t { unknown, bytes, utf16_little, utf16_big };

  std::string from_utf16(std::string_view bytes);

  Encoding encoding_ = Encoding::unknown;
  /// The start of a character that the last bytes left unfinished.
  std::string held_;
};

}  // namespace hutch::search
