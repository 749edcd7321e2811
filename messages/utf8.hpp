#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace hutch {

bool is_utf8(std::string_view bytes);

/// `bytes` with U+FFFD in place of each malformed sequence, as browsers and Python decode it.
std::string to_utf8(std::string_view bytes);

/// `bytes` without the up to three leading bytes that belong to a character cut off before them.
std::string_view without_partial_start(std::string_view bytes);

/// `bytes` without the up to three trailing bytes that begin an unfinished character.
std::string_view without_partial_end(std::string_view bytes);

/// At most the first `limit` bytes, cut between characters.
std::string_view utf8_head(std::string_view bytes, std::size_t limit);

/// At most the last `limit` bytes, cut between characters.
std::string_view utf8_tail(std::string_view bytes, std::size_t limit);

/// Turns a stream's chunks into text. Joined, its results equal `to_utf8` of the whole stream.
class Utf8Decoder {
 public:
  /// The text so far. A character that `chunk` leaves unfinished is held back for the next.
  std::string feed(std::string_view chunk);

  /// Ends the stream: U+FFFD if bytes were held back, and otherwise nothing.
  std::string finish();

  /// How many bytes are held back.
  std::size_t held() const { return held_.size(); }

 private:
  std::string held_;
};

}  // namespace hutch
