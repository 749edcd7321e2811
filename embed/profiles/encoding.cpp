#include <algorithm>
#include <array>

#include <hutch/embed/profiles/encoding.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/utf8.hpp>

namespace hutch::config {
namespace {

constexpr std::string_view byte_order_mark = "\ufeff";

void append_utf8(std::string& text, char32_t code) {
  constexpr std::array<char32_t, 4> leads{0x00, 0xc0, 0xe0, 0xf0};
  const int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(leads.at(following) | code >> (6 * following));
  for (int left = following - 1; left >= 0; --left) {
    text += static_cast<char>(0x80 | (code >> (6 * left) & 0x3f));
  }
}

// A lone surrogate or an odd last byte comes out as malformed UTF-8, and is reported as that.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) {
    const auto byte = [&](bool second) { return static_cast<unsigned char>(bytes[at + second]); };
    return static_cast<char32_t>(byte(!big_endian) << 8 | byte(big_endian));
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    auto code = unit(at);
    if ((code & 0xfc00) == 0xd800 && at + 3 < bytes.size() && (unit(at + 2) & 0xfc00) == 0xdc00) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, code);
  }
  return bytes.size() % 2 == 0 ? text : text + '\xff';
}

// TOML begins with ASCII, so a zero byte gives away UTF-16 that has no byte-order mark.
std::string transcode(std::string_view bytes) {
  if (bytes.size() >= 2 && (bytes.starts_with("\xfe\xff") || bytes[0] == '\0')) {
    return from_utf16(bytes, true);
  }
  if (bytes.size() >= 2 && (bytes.starts_with("\xff\xfe") || bytes[1] == '\0')) {
    return from_utf16(bytes, false);
  }
  return std::string{bytes};
}

}  // namespace

Result<std::string> decode_text(std::string_view bytes, std::string_view file) {
  const auto whole = transcode(bytes);
  std::string_view rest = whole;
  while (rest.starts_with(byte_order_mark)) {
    rest.remove_prefix(byte_order_mark.size());
  }
  std::string text;
  for (std::size_t number = 1; !rest.empty(); ++number) {
    const auto line = rest.substr(0, rest.find_first_of("\r\n"));
    if (!is_utf8(line) || line.find('\0') != std::string_view::npos) {
      return fail(Errc::invalid_config,
                  "{}:{}: this is neither UTF-8 nor UTF-16 text. Save the file as UTF-8", file,
                  number);
    }
    text.append(line).append("\n");
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, rest.size()));
  }
  return text;
}

}  // namespace hutch::config
