#pragma once

#include <filesystem>

#include <hutch/storage/checkpoint_backend.hpp>

// A stored checkpoint is a folder that holds its description and its tree.

namespace hutch::storage {

inline constexpr const char* checkpoint_info_name = "info";
inline constexpr const char* checkpoint_tree_name = "tree";

/// Has `fill` write the tree, and then writes the description, which it returns with its size.
Result<CheckpointInfo> fill_checkpoint_folder(const std::filesystem::path& folder,
                                              CheckpointInfo info,
                                              const CheckpointBackend::Fill& fill);

/// `not_found` if the folder has no description.
Result<CheckpointInfo> read_checkpoint_folder(const std::filesystem::path& folder);

}  // namespace hutch::storage
