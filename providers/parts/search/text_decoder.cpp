#include <hutch/platform/text/byte_order_mark.hpp>
#include <hutch/providers/parts/file_service/server/tree_walk.hpp>
#include <hutch/providers/parts/search/text_decoder.hpp>

namespace hutch::search {
namespace {

void append_utf8(std::string& text, std::uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  unsigned following = code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3);
  text += static_cast<char>((0xff80U >> following) | (code >> (6 * following)));
  while (following-- > 0) {
    text += static_cast<char>(0x80U | ((code >> (6 * following)) & 0x3fU));
  }
}

}  // namespace

void TextDecoder::feed(std::string_view bytes, std::string& text) {
  if (encoding_ == Encoding::unknown && file_server::is_utf16(bytes)) {
    encoding_ = bytes[0] == '\xFF' ? Encoding::utf16_little : Encoding::utf16_big;
    bytes.remove_prefix(2);
  } else if (encoding_ == Encoding::unknown) {
    encoding_ = Encoding::bytes;
    bytes = without_byte_order_mark(bytes);
  }
  const auto converted = encoding_ == Encoding::bytes ? std::string{} : from_utf16(bytes);
  bytes = encoding_ == Encoding::bytes ? bytes : converted;
  if (text.ends_with('\r') && bytes.starts_with('\n')) {
    text.pop_back();
  }
  for (auto end = bytes.find("\r\n"); end != std::string_view::npos; end = bytes.find("\r\n")) {
    text += bytes.substr(0, end);
    bytes.remove_prefix(end + 1);
  }
  text += bytes;
}

std::string TextDecoder::from_utf16(std::string_view bytes) {
  held_ += bytes;
  const std::size_t high = encoding_ == Encoding::utf16_little ? 1 : 0;
  const auto unit_at = [&](std::size_t at) -> std::uint32_t {
    return static_cast<unsigned char>(held_[at + high]) * 256U +
           static_cast<unsigned char>(held_[at + 1 - high]);
  };
  std::string text;
  std::size_t at = 0;
  for (; at + 2 <= held_.size(); at += 2) {
    auto code = unit_at(at);
    const bool begins_pair = (code & 0xfc00U) == 0xd800;
    if (begins_pair && at + 4 > held_.size()) {
      break;
    }
    if (begins_pair && (unit_at(at + 2) & 0xfc00U) == 0xdc00) {
      at += 2;
      code = 0x10000 + ((code & 0x3ffU) << 10U) + (unit_at(at) & 0x3ffU);
    }
    append_utf8(text, code);
  }
  held_.erase(0, at);
  return text;
}

}  // namespace hutch::search
