#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include <hutch/embed/call_options.hpp>
#include <hutch/messages/command.hpp>
#include <hutch/messages/progress.hpp>
#include <hutch/messages/registry_access.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/messages/start_command.hpp>
#include <hutch/messages/workspace.hpp>

namespace hutch {

/// A step that a build has come to.
struct BuildProgress {
  /// Where its instruction begins in the Dockerfile.
  std::size_t line = 0;
  /// It lasts for the call.
  std::string_view instruction{};
  /// Whether an earlier build's layer is taken for it.
  bool cached = false;
};

struct BuildOptions {
  /// `Dockerfile`, or else `Containerfile`, in the build context if empty.
  std::filesystem::path dockerfile{};
  /// Values for the Dockerfile's ARGs.
  Env args{};
  /// The stage to build. The last if empty.
  std::string target{};
  bool use_cache = true;
  /// The base's, unless this has a command or a check.
  StartCommand start{};

  /// For the sandbox of each RUN, as in `LocalOptions`. None of them is kept with the template.
  HostRules allow{};
  std::string upstream_proxy{};
  Limits limits{};
  std::filesystem::path cgroup{};

  /// For the images that have to be pulled.
  RegistryAccess access{};
  /// An image, or an archive that ADD unpacks, is refused if it expands past this many bytes.
  std::uint64_t max_bytes = std::uint64_t{64} << 30;

  std::function<void(const BuildProgress&)> on_step{};
  /// Receives the stdout and stderr of each RUN. Without it, an error carries their end.
  OutputCallback on_output{};
  ProgressCallback on_progress{};
  std::stop_token stop{};
};

}  // namespace hutch
