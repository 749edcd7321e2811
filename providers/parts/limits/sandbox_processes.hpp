#pragma once

#include <cstdint>
#include <filesystem>

#include <hutch/messages/workspace.hpp>
#include <hutch/platform/posix/fd.hpp>

// What a sandbox's /proc, which is `directory` here, tells of its processes. It needs no cgroup.

namespace hutch {

/// Memory is resident bytes, so pages that processes share count more than once. The guest's own
/// processes count towards processor time only. Everything is absent if the sandbox is gone.
Usage measure_processes(const Fd& directory);

/// A number that changes whenever any process in the sandbox has run.
std::uint64_t fingerprint_activity(const Fd& directory);

/// The bytes of the files on the disk of `tree` that are deleted but still open. Processes that
/// this user may not inspect are left out.
std::uint64_t measure_deleted_files(const Fd& directory, const std::filesystem::path& tree);

}  // namespace hutch
