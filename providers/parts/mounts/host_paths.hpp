#pragma once

#include <filesystem>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/messages/workspace.hpp>
#include <hutch/platform/posix/mount_table.hpp>
#include <hutch/providers/parts/mounts/host_paths.hpp>

namespace hutch {

using Paths = std::vector<std::filesystem::path>;

/// Whether `path` is at or beneath any of `directories`.
bool lies_within_any(const std::filesystem::path& path, const Paths& directories);

/// The path without symlinks. One that lies in an `untrusted` directory is refused, as a sandbox
/// may have put it there.
Result<std::filesystem::path> resolve_host_path(const std::filesystem::path& path,
                                                const Paths& untrusted);

/// Where the host paths of `mounts` lead now.
Paths host_directories(const std::vector<Mount>& mounts, bool only_writable);

/// Every path at which a directory, or a part of it, can be reached: its own, and those that bind
/// mounts give it.
Paths aliases_of(const std::filesystem::path& directory, const MountTable& mounts);

class Services;

/// Every path to a directory of Hutch's own, which no mount may show: this runtime's state,
/// checkpoints and templates, the default places of other runtimes', and the cached /etc. One that
/// is missing is made if it would appear in one of the `mounted` directories, so that it can be
/// hidden before it has content.
Result<Paths> private_directories(Services& services, const std::filesystem::path& templates,
                                  const Paths& mounted);

}  // namespace hutch
