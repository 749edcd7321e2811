#pragma once

#include <chrono>
#include <memory>
#include <string>

#include <hutch/providers/provider.hpp>

namespace hutch {

struct E2bOptions {
  /// What the sandbox is found by on the server. The session's id if empty.
  std::string id{};
  /// The server's API. If empty, `E2B_API_URL`, or else `https://api.` and `E2B_DOMAIN`. There is
  /// no default server.
  std::string url{};
  /// Where commands and files go, if not to `url`. `E2B_SANDBOX_URL` if both are empty. Without
  /// it, a server at `https://api.DOMAIN` is taken to give each sandbox a host under DOMAIN.
  std::string sandbox_url{};
  /// `E2B_API_KEY` if empty.
  std::string api_key{};
  /// One of the server's templates. `base` if empty.
  std::string template_name{};
  Env env{};
  /// Where commands run unless they say otherwise. The server's choice if empty.
  std::string working_directory{};
  /// The hosts that commands may reach. None by default; `*` is all that the server permits.
  HostRules allow{};
  /// How long the sandbox runs on if this program dies. It then pauses if the runtime has a state
  /// directory, and is destroyed if not.
  std::chrono::seconds lease = std::chrono::minutes{5};
};

/// A sandbox on any server that speaks E2B's API.
std::shared_ptr<Provider> e2b_sandbox(E2bOptions options = {});

}  // namespace hutch
