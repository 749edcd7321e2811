#include <array>
#include <cstdint>

#include <hutch/platform/text/base64.hpp>

// OpenSSL has base64 too, but neither the core library nor `hutch run` loads OpenSSL.

namespace hutch {
namespace {

constexpr std::string_view base64_digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

constexpr std::uint8_t no_digit = 0xFF;

constexpr auto digit_values = [] {
  std::array<std::uint8_t, 256> values{};
  values.fill(no_digit);
  for (std::size_t value = 0; value < base64_digits.size(); ++value) {
    values[static_cast<std::uint8_t>(base64_digits[value])] = static_cast<std::uint8_t>(value);
  }
  values['-'] = values['+'];
  values['_'] = values['/'];
  return values;
}();

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '=');
  const auto byte = [bytes](std::size_t at) -> std::uint32_t {
    return at < bytes.size() ? static_cast<std::uint8_t>(bytes[at]) : 0U;
  };
  char* out = text.data();
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const auto bits = byte(at) << 16 | byte(at + 1) << 8 | byte(at + 2);
    *out++ = base64_digits[bits >> 18];
    *out++ = base64_digits[bits >> 12 & 63];
    *out++ = at + 1 < bytes.size() ? base64_digits[bits >> 6 & 63] : '=';
    *out++ = at + 2 < bytes.size() ? base64_digits[bits & 63] : '=';
  }
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  const auto digits = text.substr(0, text.find_last_not_of('=') + 1);
  if (digits.size() % 4 == 1 || text.size() - digits.size() > 2) {
    return std::nullopt;
  }
  const auto value = [digits](std::size_t at) -> std::uint32_t {
    return at < digits.size() ? digit_values[static_cast<std::uint8_t>(digits[at])] : 0U;
  };
  std::string bytes((digits.size() + 3) / 4 * 3, '\0');
  char* out = bytes.data();
  for (std::size_t at = 0; at < digits.size(); at += 4) {
    const std::array group{value(at), value(at + 1), value(at + 2), value(at + 3)};
    if ((group[0] | group[1] | group[2] | group[3]) == no_digit) {
      return std::nullopt;
    }
    const auto bits = group[0] << 18 | group[1] << 12 | group[2] << 6 | group[3];
    *out++ = static_cast<char>(bits >> 16);
    *out++ = static_cast<char>(bits >> 8);
    *out++ = static_cast<char>(bits);
  }
  bytes.resize(digits.size() * 3 / 4);
  return bytes;
}

}  // namespace hutch
