#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <fmt/core.h>

namespace hutch::storage {

/// A file's name for any text: its FNV-1a hash of 128 bits. That does not resist an attacker, so
/// what is stored under it must hold the text too.
inline std::string name_hash(std::string_view text) {
  __extension__ using Hash = unsigned __int128;
  constexpr Hash prime = Hash{1} << 88 | 0x13b;
  Hash hash = Hash{0x6c62272e07bb0142} << 64 | 0x62b821756295c58d;
  for (const char byte : text) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * prime;
  }
  return fmt::format("{:016x}{:016x}", static_cast<std::uint64_t>(hash >> 64),
                     static_cast<std::uint64_t>(hash));
}

}  // namespace hutch::storage
