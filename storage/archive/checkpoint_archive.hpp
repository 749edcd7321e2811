#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <hutch/storage/archive/tar_reader.hpp>
#include <hutch/storage/checkpoint_store.hpp>

// An exported checkpoint is a tar.zst of the record `hutch-checkpoint`, which holds the format's
// version, followed by the folder `tree`.

namespace hutch::storage {

/// Writes an archive to an empty file.
Result<void> write_checkpoint(const HeldCheckpoint& checkpoint, int file, const Watch& watch);

/// Reads a hostile archive: first the description, and then the tree.
class CheckpointReader {
 public:
  CheckpointReader(ByteSource source, std::uint64_t max_bytes, std::stop_token stop = {});

  Result<CheckpointInfo> read_info();
  Result<void> extract_to(const std::filesystem::path& empty_directory);

 private:
  SizeLimit limit_;
  TarReader reader_;
};

/// Makes or replaces `file` atomically.
Result<void> export_checkpoint(CheckpointStore& store, const std::string& name,
                               const std::filesystem::path& file, const Watch& watch);

/// Takes the name in the archive if `name` is empty.
Result<CheckpointInfo> import_checkpoint(CheckpointStore& store, const std::filesystem::path& file,
                                         const std::string& name, const Watch& watch,
                                         std::uint64_t max_bytes);

}  // namespace hutch::storage
