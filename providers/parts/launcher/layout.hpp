#pragma once

#include <array>
#include <string_view>

// What the launcher and the runtime both know of a sandbox's inside.

namespace hutch {

inline constexpr std::string_view sandbox_host_name = "sandbox";

/// What a sandbox without a template sees of the host.
inline constexpr std::array system_directories{"/usr",   "/bin",   "/sbin",  "/lib",
                                               "/lib32", "/lib64", "/libx32"};

}  // namespace hutch
