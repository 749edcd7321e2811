#include <array>
#include <cstdint>
#include <fuzz/parser.hpp>

#include <hutch/providers/parts/screen/picture.hpp>

namespace hutch::fuzz {
namespace {

constexpr ScreenSize tiny_screen{.width = 3, .height = 2};

/// An XWD file of the tiny screen.
std::string frame_buffer(std::uint8_t colors) {
  // Each is the last byte of a big-endian word.
  const std::array<std::uint8_t, 25> header{100, 7,  2,  24, 3, 2, 0, 0, 32, 0,
                                            32,  32, 12, 4,  0, 0, 0, 8, 0,  colors};
  std::string xwd;
  for (const auto word : header) {
    xwd.append(3, '\0').push_back(static_cast<char>(word));
  }
  return xwd.append(std::size_t{12} * colors, 'c').append("bgr.bgr.bgr.BGR.BGR.BGR.");
}

std::vector<std::string> frame_buffers() {
  std::vector<std::string> seeds{frame_buffer(0), frame_buffer(2)};
  for (const auto& seed : seeds) {
    require(x11::xwd_to_png(seed, tiny_screen).has_value(), "a seed is a picture");
  }
  return seeds;
}

void feed_screen(std::string_view bytes) {
  if (const auto png = x11::xwd_to_png(bytes, tiny_screen)) {
    require(png->starts_with("\x89PNG") && png->size() < 128, "a picture is a PNG of its size");
    require(x11::xwd_to_png(std::string{bytes} + "more", tiny_screen).value_or("") == *png,
            "nothing after the pixels is passed on");
  }
}

const Parser screen_parser{"screen", frame_buffers, feed_screen};

}  // namespace
}  // namespace hutch::fuzz
