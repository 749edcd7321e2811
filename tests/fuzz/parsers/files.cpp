#include <fuzz/parser.hpp>

#include <hutch/providers/parts/file_service/server/wire.hpp>

namespace hutch::fuzz {
namespace {

std::vector<std::string> file_frames() {
  std::vector<std::string> seeds(5);
  file_server::put_request(seeds[0],
                           {.verb = file_server::Verb::move, .path = "a", .destination = "b"});
  file_server::put_done(seeds[1], 7);
  file_server::put_failed(seeds[2], {.fault = ENOENT});
  file_server::put_entry(seeds[3], {.path = "a/b", .owner = "user", .symlink_target = "../c"});
  file_server::put_event(seeds[4], {.name = "a/b"});
  return seeds;
}

void require_beneath(const std::string& name) {
  require(!name.starts_with('/') && ("/" + name + "/").find("/../") == std::string::npos &&
              name.find('\0') == std::string::npos,
          "a name from a sandbox never leads upwards");
}

void feed_file_payload(std::string_view payload) {
  (void)file_server::parse_request(payload);
  (void)file_server::parse_done(payload);
  (void)file_server::parse_failed(payload);
  if (const auto entry = file_server::parse_entry(payload)) {
    require_beneath(entry->path);
  }
  if (const auto event = file_server::parse_event(payload)) {
    require_beneath(event->name);
  }
}

void feed_files(std::string_view bytes) {
  file_server::FrameReader buffer;
  for (const auto piece : pieces_of(bytes)) {
    buffer.feed(piece);
    auto frame = buffer.next();
    for (; frame && *frame; frame = buffer.next()) {
      feed_file_payload((*frame)->payload);
    }
    if (!frame) {
      return;
    }
  }
}

const Parser files_parser{"files", file_frames, feed_files};

}  // namespace
}  // namespace hutch::fuzz
