#include <fuzz/parser.hpp>

#include <hutch/embed/tools/image.hpp>

namespace hutch::fuzz {
namespace {

/// The starts of the images that a model may be shown.
std::vector<std::string> image_starts() {
  using namespace std::string_literals;
  return {"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"s, "\xff\xd8\xff\xc0\0\7\x08\0\1\0\1\xff\xda\0\2\xff\xd9"s,
          "GIF87a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\1x\0;"s,
          "RIFF\x12\0\0\0WEBPVP8L\5\0\0\0/\0\0\0\0\0"s};
}

void feed_image(std::string_view bytes) {
  if (const auto size = tools::check_image(bytes)) {
    require(size->width > 0 && size->width <= tools::max_image_side && size->height > 0 &&
                size->height <= tools::max_image_side,
            "an image that passes has a size that models take");
  }
}

const Parser images_parser{"images", image_starts, feed_image};

}  // namespace
}  // namespace hutch::fuzz
