#include <cstdint>

#include <hutch/platform/text/strings.hpp>
#include <hutch/storage/sha256.hpp>

namespace hutch::storage {

void Sha256::add(std::string_view bytes) {
  if (!bytes.empty()) {
    sha256_update(&context_, bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data()));
  }
}

std::string Sha256::finish() {
  std::string digest(SHA256_DIGEST_SIZE, '\0');
  sha256_digest(&context_, digest.size(), reinterpret_cast<std::uint8_t*>(digest.data()));
  return to_hex(digest);
}

std::string sha256_of(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.finish();
}

}  // namespace hutch::storage
