#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>

// How a session's variables are encrypted in etcd: with AES-256-GCM, under a key that is derived
// from the cluster's secret and the sandbox's uid. So they cannot be moved to another's record.

namespace hutch::cluster {

/// Gives a random nonce, the ciphertext and its tag.
Result<std::string> encrypt(std::string_view secret, std::string_view uid, std::string_view text);

/// Gives nothing if the secret or the uid is another, or the bytes were changed.
std::optional<std::string> decrypt(std::string_view secret, std::string_view uid,
                                   std::string_view encrypted);

}  // namespace hutch::cluster
