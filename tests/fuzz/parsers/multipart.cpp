#include <fuzz/parser.hpp>
#include <optional>

#include <hutch/frontends/e2b/codecs/multipart.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::fuzz {
namespace {

/// Each is a content type, a newline and a body.
std::vector<std::string> forms() {
  const std::string part =
      "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a%22\\\"b\"\r\n\r\nhi\r\n";
  return {"multipart/form-data; boundary=b\n" + part + "--b--\r\n",
          "multipart/form-data; boundary=\"b\"\nbefore\r\n" + part + part + "--b--\r\nafter"};
}

Result<std::string> transcript(std::string_view type, const std::vector<std::string_view>& pieces) {
  HUTCH_LET(reader, e2b::MultipartReader::for_content_type(type));
  std::string text;
  for (const auto piece : pieces) {
    HUTCH_LET(events, reader.feed(piece));
    for (const auto& event : events) {
      if (const auto* start = std::get_if<e2b::PartStart>(&event)) {
        text += "<" + start->name + "|" + start->filename + "|";
      } else {
        const auto* data = std::get_if<e2b::PartData>(&event);
        text += data != nullptr ? data->bytes : ">";
      }
    }
  }
  HUTCH_TRY(reader.finish());
  return text;
}

void feed_multipart(std::string_view bytes) {
  const auto type = bytes.substr(0, bytes.find('\n'));
  const auto body = bytes.substr(std::min(type.size() + 1, bytes.size()));
  require(transcript(type, {body}).value_or("refused") ==
              transcript(type, pieces_of(body)).value_or("refused"),
          "cuts in a body change nothing");
}

const Parser multipart_parser{"multipart", forms, feed_multipart};

}  // namespace
}  // namespace hutch::fuzz
