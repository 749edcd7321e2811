#pragma once

#include <memory>
#include <string>

#include <hutch/providers/provider.hpp>

namespace hutch {

struct HostOptions {
  /// What the sandbox's files are kept under. The session's id if empty.
  std::string id{};
  /// Variables that override the defaults. Nothing comes from the host.
  Env env{};
  /// Where commands run unless they say otherwise. The sandbox's own home directory if empty.
  /// A directory named here is never made or removed.
  std::string working_directory{};
};

/// Runs commands on this machine as this program's user, with no confinement: for trusted code.
std::shared_ptr<Provider> host_sandbox(HostOptions options = {});

}  // namespace hutch
