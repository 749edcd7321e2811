#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <hutch/providers/archive/byte_source.hpp>
#include <hutch/providers/archive/tar_writer.hpp>

namespace hutch::storage {

/// Adds a hostile tree to an archive, under `folder`. It keeps what `copy_tree` does, but for
/// owners and sockets. `size` is what progress counts towards.
Result<void> pack_tree(TarWriter& writer, const std::filesystem::path& tree,
                       const std::string& folder, const Watch& watch, std::uint64_t size);

}  // namespace hutch::storage
