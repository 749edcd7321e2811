#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>

#include <hutch/messages/error.hpp>

namespace hutch::cli {

enum class Need : std::uint8_t {
  required,  ///< No local sandbox works without it.
  optional,  ///< One feature depends on it.
};

struct Finding {
  std::string name{};
  Need need = Need::required;
  /// What was seen to work, or why it does not and the cure.
  Result<std::string> outcome{};
};

/// Tries each thing that Hutch needs from this machine. Those that need a sandbox are left out if
/// none starts.
void check_host(const std::function<void(Finding)>& found, const std::stop_token& stop);

}  // namespace hutch::cli
