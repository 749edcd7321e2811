#pragma once

#include <string>
#include <string_view>

#include <fmt/core.h>

namespace hutch::storage {

/// Two lower-case digits for each byte, which sort as the bytes do.
inline std::string to_hex(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) {
    hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return hex;
}

}  // namespace hutch::storage
