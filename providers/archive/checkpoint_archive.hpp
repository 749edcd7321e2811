#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <hutch/providers/archive/byte_source.hpp>
#include <hutch/providers/storage/checkpoint_store.hpp>

// An exported checkpoint is a tar.zst of the record `hutch-checkpoint`, which holds the format's
// version, followed by the folder `tree`.

namespace hutch::storage {

/// Makes or replaces `file` atomically.
Result<void> export_checkpoint(CheckpointStore& store, const std::string& name,
                               const std::filesystem::path& file, const Watch& watch);

/// Takes the name in the archive if `name` is empty.
Result<CheckpointInfo> import_checkpoint(CheckpointStore& store, const std::filesystem::path& file,
                                         const std::string& name, const Watch& watch,
                                         std::uint64_t max_bytes);

}  // namespace hutch::storage
