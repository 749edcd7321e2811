#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include <hutch/providers/archive/byte_source.hpp>
#include <hutch/providers/archive/tar_entry.hpp>

namespace hutch::storage {

/// A stream with its gzip, zstd, xz or bzip2 compression undone, if it has any. `limit` must
/// outlive it.
ByteSource decompressed(ByteSource source, SizeLimit& limit, std::stop_token stop);

/// A piece of a member's content. What lies between pieces is a hole.
struct TarBlock {
  std::string_view bytes{};
  off_t offset = 0;
};

/// Reads an uncompressed tar archive from front to back.
class TarReader {
 public:
  explicit TarReader(ByteSource source);
  ~TarReader();

  /// The next member, or nothing once the stream has been read to its very end.
  Result<std::optional<TarEntry>> next();

  /// The next piece of the current member, or nothing at its end.
  Result<std::optional<TarBlock>> read();

 private:
  friend ByteSource decompressed(ByteSource source, SizeLimit& limit, std::stop_token stop);
  class Stream;
  std::unique_ptr<Stream> stream_;
};

}  // namespace hutch::storage
