#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include <hutch/storage/archive/byte_source.hpp>
#include <hutch/storage/archive/tar_entry.hpp>

namespace hutch::storage {

/// A stream with its gzip, zstd, xz or bzip2 compression undone, if it has any. `limit` must
/// outlive it.
ByteSource decompressed(ByteSource source, SizeLimit& limit, std::stop_token stop);

/// A piece of a member's content. What lies between pieces is a hole.
struct TarBlock {
  std::string_view bytes{};
  off_t offset = 0;
};

/// Whether an archive must close with its block of zeros, which alone shows that one is not cut
/// short between two members. Some tools leave it out of images' layers, which have a digest.
enum class EndMark : bool { required, optional };

/// Reads an uncompressed tar archive from front to back.
class TarReader {
 public:
  explicit TarReader(ByteSource source, EndMark end_mark = EndMark::required);
  ~TarReader();

  /// The next member, or nothing once the stream has been read to its very end.
  Result<std::optional<TarEntry>> next();

  /// The next piece of the current member, or nothing at its end.
  Result<std::optional<TarBlock>> read();

 private:
  friend ByteSource decompressed(ByteSource source, SizeLimit& limit, std::stop_token stop);
  class Stream;
  std::unique_ptr<Stream> stream_;
  EndMark end_mark_;
};

}  // namespace hutch::storage
