#include <fuzz/parser.hpp>

#include <protozero/pbf_writer.hpp>

#include <hutch/providers/monty/protocol.hpp>
#include <hutch/providers/monty/value.hpp>

namespace hutch::fuzz {
namespace {

std::string field(std::uint32_t number, const std::string& content) {
  std::string bytes;
  protozero::pbf_writer{bytes}.add_bytes(number, content);
  return bytes;
}

std::vector<std::string> monty_events() {
  const auto place = field(2, "\x08\x01\x10\x01") + field(3, "\x08\x01\x10\x04");
  const auto exception = field(1, "Error") + field(2, "why") + field(3, place + field(5, "1/0"));
  std::vector<std::string> seeds{field(10, ""), field(1, field(2, "hi\n")), field(2, field(1, "f")),
                                 field(7, field(1, exception))};
  const auto item = field(1, field(8, "a"));
  for (std::uint32_t kind = 1; kind <= 30; ++kind) {
    seeds.push_back(field(6, field(1, field(kind, item + field(2, item)))));
  }
  return seeds;
}

void feed_monty_stream(std::string_view bytes) {
  for (auto event = monty::take_event(bytes); event && *event; event = monty::take_event(bytes)) {
    if (const auto* completed = std::get_if<monty::Completed>(&**event)) {
      const auto text = monty::printed_value(completed->value);
      require(!text || text->empty() || text->ends_with('\n'), "a value ends in a newline");
    }
  }
}

/// As a stream, and as one frame's content, which spares the fuzzer from guessing its length.
void feed_monty(std::string_view bytes) {
  feed_monty_stream(bytes);
  std::string frame;
  for (int shift = 0; shift < 32; shift += 8) {
    frame += static_cast<char>(bytes.size() >> shift);
  }
  feed_monty_stream(frame.append(bytes));
}

const Parser monty_parser{"monty", monty_events, feed_monty};

}  // namespace
}  // namespace hutch::fuzz
