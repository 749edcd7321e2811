#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

#include <hutch/storage/archive/byte_source.hpp>
#include <hutch/storage/archive/tar_writer.hpp>

namespace hutch::storage {

/// The most memory for the names of files that have hard links still to come.
inline constexpr std::size_t max_link_table_bytes = std::size_t{256} << 20;

/// Adds a hostile tree to an archive, under `folder`. It keeps what `copy_tree` does, but for
/// owners and sockets. `size` is what progress counts towards.
Result<void> pack_tree(TarWriter& writer, const std::filesystem::path& tree,
                       const std::string& folder, const Watch& watch, std::uint64_t size,
                       std::size_t link_table_bytes = max_link_table_bytes);

}  // namespace hutch::storage
