#pragma once

#include <string>

#include <hutch/messages/error.hpp>

namespace hutch::docker {

inline constexpr const char* home_path = "/home/user";
inline constexpr const char* programs_path = "/.hutch";
inline constexpr const char* agent_path = "/.hutch/agent";
inline constexpr const char* guest_path = "/.hutch/guest";

/// A tar archive of the agent and the guest at those paths, and of /home/user if that is wanted.
Result<std::string> programs_archive(bool with_home);

}  // namespace hutch::docker
