#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/storage/archive/byte_source.hpp>
#include <hutch/storage/archive/tar_entry.hpp>
#include <hutch/storage/host_ids.hpp>
#include <hutch/storage/tree.hpp>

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

struct PackOptions {
  /// The folder of the archive that the tree becomes.
  std::string folder{};
  /// With these, members have their slots as user and group. Otherwise both are 0.
  const HostIds* ids = nullptr;
  /// What progress counts towards.
  std::uint64_t size = 0;
  /// The most memory for the names of files that have hard links still to come.
  std::size_t link_table_bytes = std::size_t{256} << 20;
};

/// Adds a hostile tree to an archive. It keeps what `copy_tree` does, but for sockets.
Result<void> pack_tree(TarWriter& writer, const std::filesystem::path& tree,
                       const PackOptions& options, const Watch& watch);

/// The same, from any source.
Result<void> pack_walked(TarWriter& writer, const TreeSource& tree, const PackOptions& options,
                         const Watch& watch);

}  // namespace hutch::storage
