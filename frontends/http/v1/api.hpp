#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <hutch/frontends/http/context.hpp>
#include <hutch/frontends/http/router.hpp>

namespace hutch::http::v1 {

class Telemetry;

/// A host directory that clients may mount.
struct MountGrant {
  std::string host{};
  bool read_only = false;
};

struct ApiOptions {
  /// What clients may mount in a sandbox. If empty, nothing.
  std::function<std::vector<MountGrant>(const SandboxInfo&)> mount_grants{};
  /// Holds checkpoint archives on their way in or out. It is emptied first.
  std::filesystem::path spool_directory{};
  /// How long a stream is quiet before it sends a `keepalive` event.
  Duration keep_alive = std::chrono::seconds{15};
};

/// The native API under `/v1`, with `/health` and `/metrics`. It claims every request, so it is a
/// server's last site.
Site api_site(const Context& context, const Telemetry& telemetry, ApiOptions options);

/// The method and pattern of each of its routes.
std::vector<std::pair<std::string, std::string>> api_routes();

}  // namespace hutch::http::v1
