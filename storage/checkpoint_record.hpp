#pragma once

#include <string>
#include <string_view>

#include <hutch/messages/workspace.hpp>

namespace hutch::storage {

/// Whether a checkpoint's files belong to the slots of a sandbox's users. Another provider's belong
/// to whoever runs Hutch, and come out of an archive without setuid bits.
inline bool can_have_owners(const CheckpointInfo& info) {
  return info.provider == "local";
}

/// A checkpoint's description, as it is kept beside its tree and in an exported archive.
std::string encode_checkpoint(const CheckpointInfo& info);

/// The same. With `has_owners` it is of a version that a Hutch which would drop them refuses.
std::string encode_checkpoint_of_tree(const CheckpointInfo& info, bool has_owners);

/// The same, of a version that a Hutch which knows no layers refuses.
std::string encode_checkpoint_of_layers(const CheckpointInfo& info);

/// Whether a description was encoded with `has_owners`.
bool tells_of_owners(std::string_view bytes);

/// `what` names the record in errors.
Result<CheckpointInfo> decode_checkpoint(std::string_view bytes, std::string_view what);

/// The same, for one in a folder, which may be of layers.
Result<CheckpointInfo> decode_stored_checkpoint(std::string_view bytes, std::string_view what);

}  // namespace hutch::storage
