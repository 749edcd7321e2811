#pragma once

#include <string_view>

// What a `local` sandbox without a template is like.

namespace hutch::local {

inline constexpr std::string_view home_directory = "/home/user";
inline constexpr std::string_view system_path =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// It comes last on PATH, and has `python` where the host has only `python3`.
inline constexpr std::string_view added_programs = "/etc/hutch/bin";

}  // namespace hutch::local
