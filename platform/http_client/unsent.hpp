#pragma once

#include <string_view>

#include <hutch/messages/error.hpp>

namespace hutch::http_client {

inline constexpr std::string_view unsent_preface = "The HTTP request failed unsent";

/// Whether a call failed before any of its request went out, so that no server has acted on it.
inline bool was_never_sent(const Error& error) {
  return error.message.starts_with(unsent_preface);
}

}  // namespace hutch::http_client
