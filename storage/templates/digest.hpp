#pragma once

#include <nettle/sha2.h>

#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>

namespace hutch::storage {

class Sha256 {
 public:
  Sha256() { sha256_init(&context_); }

  void add(std::string_view bytes);

  /// Lower-case hexadecimal. Call it once.
  std::string finish();

 private:
  sha256_ctx context_{};
};

std::string sha256_of(std::string_view bytes);

/// A digest of all that a sandbox can tell of a tree, but for the times of anything but files.
/// Call it within `as_every_owner`.
Result<std::string> tree_digest(const std::filesystem::path& tree, const std::stop_token& stop);

}  // namespace hutch::storage
