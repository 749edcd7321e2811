#pragma once

#include <string>
#include <string_view>

#include <hutch/messages/workspace.hpp>

namespace hutch::storage {

/// A checkpoint's description, as it is kept beside its tree and in an exported archive.
std::string encode_checkpoint(const CheckpointInfo& info);

/// `what` names the record in errors.
Result<CheckpointInfo> decode_checkpoint(std::string_view bytes, std::string_view what);

}  // namespace hutch::storage
