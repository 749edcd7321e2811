#include <algorithm>

#include <openssl/evp.h>

#include <hutch/frontends/http/base64.hpp>

namespace hutch::http {

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  const auto digits = text.substr(0, text.find_last_not_of('=') + 1);
  // OpenSSL would skip spaces at the ends, and read `=` in the middle as zero.
  const bool stray = std::any_of(digits.begin(), digits.end(), [](char digit) {
    return digit < '+' || digit == '=' || digit == '-';
  });
  if (stray || digits.size() % 4 == 1 || text.size() - digits.size() > 2) {
    return std::nullopt;
  }
  std::string padded{digits};
  padded.resize((digits.size() + 3) / 4 * 4, '=');
  std::string bytes(padded.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(padded.data()),
                      static_cast<int>(padded.size())) < 0) {
    return std::nullopt;
  }
  bytes.resize(digits.size() * 3 / 4);
  return bytes;
}

}  // namespace hutch::http
