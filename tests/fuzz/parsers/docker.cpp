#include <fuzz/parser.hpp>

#include <hutch/providers/docker/demux.hpp>
#include <hutch/providers/docker/wire/frames.hpp>

namespace hutch::fuzz {
namespace {

std::vector<std::string> agent_frames() {
  const Launch launch{.command = {.argv = {"echo", "hi"}, .env = {{"A", "b"}}}};
  return {encode(docker::launch_frame(docker::Kind::run, 1, launch)),
          encode(docker::exit_frame(1, Exit{.exit_code = 3})),
          encode(docker::error_frame(docker::Kind::answer, 2, {Errc::not_found, "Gone"})),
          {"\1\0\0\0\0\0\0\2hi", 10}};
}

std::string stdout_in(const std::vector<std::string_view>& pieces) {
  docker::Demux demux;
  std::string out;
  for (const auto piece : pieces) {
    demux.feed(piece, [&](bool is_stdout, std::string_view data) { out += is_stdout ? data : ""; });
  }
  return out;
}

void feed_docker(std::string_view bytes) {
  require(stdout_in({bytes}) == stdout_in(pieces_of(bytes)), "cuts in a stream change nothing");
  docker::FrameReader reader;
  for (const auto piece : pieces_of(bytes)) {
    reader.feed(piece);
    auto frame = reader.next();
    for (; frame && *frame; frame = reader.next()) {
      (void)docker::launch_in(**frame);
      (void)docker::exit_in(**frame);
      if (const auto content = docker::content_of(**frame); !content) {
        require(!to_string(content.error().code).empty(), "an error's code is one of Hutch's");
      }
    }
    if (!frame) {
      return;
    }
  }
}

const Parser docker_parser{"docker", agent_frames, feed_docker};

}  // namespace
}  // namespace hutch::fuzz
