#pragma once

#include <filesystem>
#include <stop_token>
#include <string>

#include <hutch/messages/error.hpp>
#include <hutch/storage/host_ids.hpp>
#include <hutch/storage/sha256.hpp>

namespace hutch::storage {

/// A digest of all that a sandbox can tell of a tree, but for the times of anything but files.
/// It is the same whatever the file system and the host's `ids`. Call it within `as_every_owner`.
Result<std::string> tree_digest(const std::filesystem::path& tree, const HostIds& ids,
                                const std::stop_token& stop);

}  // namespace hutch::storage
