#pragma once

#include <sys/stat.h>

#include <chrono>
#include <filesystem>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/mounts/host_paths.hpp>

namespace hutch {

/// Gives root's sandbox the rights of a detached mount's owner, which an ordinary user's has
/// anyway. `top` describes what is mounted. Returns whose rights on the host the main user has
/// there.
Result<uid_t> adopt_owner(const Fd& mount, const struct stat& top, bool read_only);

/// Gives a writable mount's owner what a sandbox's other users have made in it `since` a time by
/// the clock of file systems. It passes over older directories of those ids, which are a container
/// engine's. No process of the sandbox may be left.
Result<void> hand_back_files(const std::filesystem::path& mount, const Paths& skipped,
                             std::chrono::system_clock::time_point since);

}  // namespace hutch
