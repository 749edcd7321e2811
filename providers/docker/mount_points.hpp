#pragma once

#include <string>
#include <vector>

#include <hutch/providers/docker/container_spec.hpp>

// The engine has a container's mounts in place when it unpacks an archive or makes a missing mount
// point, and it does both as root. These checks keep that work out of the host's directories.
namespace hutch::docker {

/// Fails if the engine would have to make a mount point in a mounted directory: for another mount,
/// for one of the image's volumes, or for a file of its own such as /etc/hosts. Call it before any
/// other use of the container's files.
Result<void> check_mount_points(const Engine& engine, const std::string& container,
                                const std::vector<PlannedMount>& mounts);

/// "UID:GID" of the owner of a directory that is mounted as the home, since no other user may be
/// able to work in it. Empty if there is none, if that is root, or if the engine maps users.
Result<std::string> owner_of_mounted_home(const Engine& engine,
                                          const std::vector<PlannedMount>& mounts);

/// Copies the agent and the guest into the container, and makes the home directory if that is
/// wanted and no mount covers it. Fails if a mount is where the programs go.
Result<void> install_programs(const Engine& engine, const std::string& container,
                              const std::vector<PlannedMount>& mounts, bool with_home);

}  // namespace hutch::docker
