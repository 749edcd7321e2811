#include <zlib.h>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/screen/picture.hpp>

namespace hutch::x11 {
namespace {

/// The places of the 32-bit words of X11/XWDFile.h that matter here.
enum class Word : std::uint8_t {
  header_size = 0,
  width = 4,
  height = 5,
  byte_order = 7,
  bits_per_pixel = 11,
  bytes_per_line = 12,
  colors = 19,
};

constexpr std::size_t fixed_header_bytes = 100;
constexpr std::size_t color_bytes = 12;
constexpr std::size_t pixel_bytes = 4;

std::uint64_t read_word(std::string_view xwd, Word word) {
  std::uint64_t value = 0;
  for (const unsigned char byte : xwd.substr(static_cast<std::size_t>(word) * 4, 4)) {
    value = value << 8 | byte;
  }
  return value;
}

Result<std::string_view> find_pixels(std::string_view xwd, ScreenSize size) {
  const auto word = [&](Word which) { return read_word(xwd, which); };
  const std::size_t line = size.width * pixel_bytes;
  if (xwd.size() >= fixed_header_bytes && word(Word::width) == size.width &&
      word(Word::height) == size.height && word(Word::byte_order) == 0 &&
      word(Word::bits_per_pixel) == pixel_bytes * 8 && word(Word::bytes_per_line) == line) {
    const auto start = word(Word::header_size) + word(Word::colors) * color_bytes;
    if (start + line * size.height <= xwd.size()) {
      return xwd.substr(start, line * size.height);
    }
  }
  return fail(Errc::internal, "It is no picture of {}x{}", size.width, size.height);
}

/// Blue, green, red and a spare byte become PNG's lines: a zero for "no filter", and then RGB.
std::string to_lines(std::string_view pixels, ScreenSize size) {
  std::string lines((size.width * std::size_t{3} + 1) * size.height, '\0');
  const char* from = pixels.data();
  char* to = lines.data();
  for (int y = 0; y < size.height; ++y) {
    ++to;
    for (int x = 0; x < size.width; ++x, from += pixel_bytes) {
      *to++ = from[2];
      *to++ = from[1];
      *to++ = from[0];
    }
  }
  return lines;
}

const Bytef* as_bytes(std::string_view text) {
  return reinterpret_cast<const Bytef*>(text.data());
}

Result<std::string> deflated(std::string_view data) {
  // Higher levels take several times as long over a screen, for little gain.
  constexpr int level = 3;
  auto size = ::compressBound(data.size());
  std::string packed(size, '\0');
  if (::compress2(reinterpret_cast<Bytef*>(packed.data()), &size, as_bytes(data), data.size(),
                  level) != Z_OK) {
    return fail(Errc::resource_exhausted, "There is no memory to compress it");
  }
  packed.resize(size);
  return packed;
}

std::string big_endian(std::uint64_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

std::string chunk(std::string_view type, std::string_view data) {
  const auto body = std::string{type}.append(data);
  return big_endian(data.size()) + body + big_endian(::crc32_z(0, as_bytes(body), body.size()));
}

}  // namespace

// With libpng, every program would load one more library at its start, to save these few lines.
Result<std::string> xwd_to_png(std::string_view xwd, ScreenSize size) {
  HUTCH_LET(pixels, find_pixels(xwd, size));
  HUTCH_LET(data, deflated(to_lines(pixels, size)));
  const std::string eight_bit_rgb{8, 2, 0, 0, 0};
  return "\x89PNG\r\n\x1a\n" +
         chunk("IHDR", big_endian(size.width) + big_endian(size.height) + eight_bit_rgb) +
         chunk("IDAT", data) + chunk("IEND", "");
}

}  // namespace hutch::x11
