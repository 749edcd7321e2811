#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <hutch/storage/archive/tar_entry.hpp>

namespace hutch::storage {

/// Writes a tar.zst archive, with a checksum, to an empty file that outlives it.
class TarWriter {
 public:
  explicit TarWriter(int file);
  ~TarWriter();

  /// Begins a member. Its `size` in bytes must follow, unless `extents` names the parts that do.
  Result<void> add(const TarEntry& entry, const std::vector<Extent>& extents = {});

  Result<void> write(std::string_view bytes);

  /// Passes over what lies between two extents.
  Result<void> skip(off_t bytes);

  Result<void> finish();

 private:
  class Stream;
  std::unique_ptr<Stream> stream_;
};

}  // namespace hutch::storage
