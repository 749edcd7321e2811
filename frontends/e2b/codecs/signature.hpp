#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hutch::e2b {

/// What a signed URL permits.
struct FileGrant {
  std::string path{};
  bool write = false;
  /// Empty for the default user.
  std::string user{};
  /// In Unix seconds.
  std::optional<std::int64_t> expiration{};
};

/// The `signature` that a client makes with a sandbox's token.
std::string sign(const FileGrant& grant, std::string_view token);

/// SHA-256 in base64, without padding.
std::string digest(std::string_view text);

}  // namespace hutch::e2b
