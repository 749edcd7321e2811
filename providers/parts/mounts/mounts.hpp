#pragma once

#include <sys/types.h>

#include <filesystem>
#include <vector>

#include <hutch/providers/provider.hpp>

namespace hutch {

/// A sandbox whose guest is ready and has run no command yet.
struct MountSite {
  /// The guest's process id on the host.
  pid_t guest = 0;
  /// Where the sandbox's templates are kept. The user's data directory if empty.
  std::filesystem::path template_directory{};
  /// The host's directories that the sandbox sees already, at the same paths.
  std::vector<std::filesystem::path> shown{};
};

/// Applies `step.mounts` to a sandbox, and returns a state for each, in their order. A mount that
/// fails is only reported. An error means that the sandbox is not safe to use and must be ended.
Result<std::vector<MountState>> attach_mounts(const Step& step, const MountSite& site);

}  // namespace hutch
