#pragma once

#include <memory>
#include <string>
#include <vector>

#include <hutch/messages/progress.hpp>
#include <hutch/providers/provider.hpp>

namespace hutch {

struct DockerOptions {
  /// What the container is labelled with. The session's id if empty.
  std::string id{};
  /// It is pulled if the engine lacks it, and must be for this machine's architecture.
  std::string image = "python:3-slim";
  /// `unix:///PATH` or `tcp://HOST:PORT`. If empty, DOCKER_HOST or else the current Docker context.
  std::string host{};
  /// Variables that override the image's. Nothing comes from the host.
  Env env{};
  /// Where commands run unless they say otherwise. The image's WORKDIR, or /home/user, if empty.
  std::string working_directory{};
  /// Directories of the engine's machine.
  std::vector<Mount> mounts{};
  /// Memory, pids and cpus. A disk limit is refused.
  Limits limits{};
  /// A Docker network, such as "bridge". Hutch does not filter what passes through one.
  std::string network = "none";
  /// The sandbox's own user: `NAME` or `UID[:GID]`. The image's USER if empty.
  std::string user{};
  /// The OCI runtime, such as "runsc" for gVisor. The engine's default if empty.
  std::string runtime{};
  /// Receives an image pull's progress, on a pool thread. The last call has an empty `activity`.
  ProgressCallback on_pull{};
};

/// A sandbox in a container, with no capabilities and no new privileges.
std::shared_ptr<Provider> docker_sandbox(DockerOptions options = {});

}  // namespace hutch
