#pragma once

#include <filesystem>
#include <stop_token>

#include <hutch/messages/error.hpp>
#include <hutch/storage/saved_layer.hpp>

// The layers in a shared checkpoint directory, `root`. Each call is for the folder of a checkpoint
// whose lock the caller has.

namespace hutch::storage {

/// Has the checkpoint use these layers, and copies in those that are not there.
Result<void> share_layers(const std::filesystem::path& root, const std::filesystem::path& folder,
                          const SavedLayers& layers, const std::stop_token& stop);

/// The layers that it uses, if any.
Result<SavedLayers> find_shared_layers(const std::filesystem::path& root,
                                       const std::filesystem::path& folder);

/// Ends that, and deletes those that no other checkpoint uses. It can be repeated after a crash.
void leave_shared_layers(const std::filesystem::path& root, const std::filesystem::path& folder);

}  // namespace hutch::storage
