#include <algorithm>

#include <hutch/frontends/mcp/outline.hpp>

namespace hutch::mcp {

void Outline::feed(std::string_view bytes) {
  constexpr std::size_t max_text_bytes = 4096;
  for (const char byte : bytes) {
    const auto before = depth_;
    if (in_string_) {
      in_string_ = escaped_ || byte != '"';
      escaped_ = !escaped_ && byte == '\\';
    } else if (byte == '"') {
      in_string_ = true;
    } else if (byte == '{' || byte == '[') {
      deepest_ = std::max(deepest_, ++depth_);
    } else if ((byte == '}' || byte == ']') && depth_ > 0) {
      --depth_;
    }
    if (std::min(before, depth_) <= 1 && text_.size() < max_text_bytes) {
      text_ += byte;
    }
  }
}

}  // namespace hutch::mcp
