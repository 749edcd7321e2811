#include <fuzz/parser.hpp>

#include <hutch/messages/timestamp.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/messages/utf8.hpp>
#include <hutch/platform/text/base64.hpp>

namespace hutch::fuzz {
namespace {

std::vector<std::string> texts() {
  return {"512 MiB", "1.5g", "1h30m", "1.5 hours", "250ms", "2030-01-31T09:05:00.250+01:00",
          "aGk=",    "é€🐇"};
}

void feed_units(std::string_view text) {
  if (const auto size = parse_size(text)) {
    require(parse_size(std::to_string(*size)) == *size, "a size reads as its bytes do");
    (void)format_size(*size);
  }
  if (const auto duration = parse_duration(text)) {
    require(parse_duration(format_duration(*duration)) == *duration,
            "a duration is printed exactly");
  }
  if (const auto time = parse_time(text)) {
    const auto printed = format_time(*time);
    const auto again = parse_time(printed);
    require(again && format_time(*again) == printed, "a printed time reads back");
  }
}

void feed_text(std::string_view bytes) {
  feed_units(bytes);
  (void)from_base64(bytes);
  require(from_base64(to_base64(bytes)) == bytes, "Base64 loses nothing");

  Utf8Decoder decoder;
  std::string decoded;
  for (const auto piece : pieces_of(bytes)) {
    decoded += decoder.feed(piece);
  }
  decoded += decoder.finish();
  require(is_utf8(decoded) && decoded == to_utf8(bytes), "cuts in a text change nothing");
}

const Parser text_parser{"text", texts, feed_text};

}  // namespace
}  // namespace hutch::fuzz
