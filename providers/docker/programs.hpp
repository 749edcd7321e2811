#pragma once

namespace hutch::docker {

// These are paths inside a container, on which the runtime and the agent agree.
inline constexpr const char* home_path = "/home/user";
inline constexpr const char* programs_path = "/.hutch";
inline constexpr const char* agent_path = "/.hutch/agent";
inline constexpr const char* guest_path = "/.hutch/guest";

}  // namespace hutch::docker
