#include <fuzz/parser.hpp>

#include <hutch/providers/e2b/wire/frames.hpp>

namespace hutch::fuzz {
namespace {

std::vector<std::string> connect_streams() {
  return {e2b::data_frame(R"({"event":{}})") + e2b::last_frame()};
}

void feed_connect(std::string_view bytes) {
  e2b::FrameReader reader;
  std::string again;
  for (const auto piece : pieces_of(bytes)) {
    reader.feed(piece);
    auto frame = reader.next();
    for (; frame && *frame; frame = reader.next()) {
      again += (*frame)->last ? e2b::last_frame((*frame)->json) : e2b::data_frame((*frame)->json);
    }
    if (!frame) {
      return;
    }
  }
  require(reader.empty() ? again == bytes : bytes.starts_with(again), "frames encode as they came");
}

const Parser connect_parser{"connect", connect_streams, feed_connect};

}  // namespace
}  // namespace hutch::fuzz
