#pragma once

#include <nettle/sha2.h>

#include <string>
#include <string_view>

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

}  // namespace hutch::storage
