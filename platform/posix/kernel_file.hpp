#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>

// The small text files of /proc and /sys.

namespace hutch {

Result<std::string> read_kernel_file(const std::filesystem::path& path);

/// Reads an open file afresh from its beginning. Nothing, with errno set, if that fails.
std::optional<std::string> reread_kernel_file(const Fd& file);

/// Writes `text` in one call, and returns zero or an errno: these files answer by errno.
[[nodiscard]] int write_kernel_file(const std::filesystem::path& path, std::string_view text);

/// The number that `text` starts with.
std::optional<std::uint64_t> leading_number(std::string_view text);

/// The number after `key`, in text whose lines are "key number".
std::optional<std::uint64_t> keyed_number(std::string_view text, std::string_view key);

}  // namespace hutch
