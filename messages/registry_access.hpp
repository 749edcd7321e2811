#pragma once

#include <optional>
#include <string>

#include <hutch/messages/session.hpp>

namespace hutch {

struct RegistryLogin {
  std::string user{};
  std::string password{};
};

/// What a pull may reach, and as whom.
struct RegistryAccess {
  /// If this is set, the pull reaches only these hosts, as a sandbox with the same `allow` would.
  /// That holds for the registry, for its token service and for every redirect.
  std::optional<HostRules> allow{};
  /// Whether the logins in Docker's configuration are used.
  bool use_logins = true;
  /// `HOST[:PORT][/PATH]` of a registry that is tried before Docker Hub. `$HUTCH_REGISTRY_MIRROR`
  /// if empty.
  std::string mirror{};
  /// For the image's own registry, in place of any in Docker's configuration.
  std::optional<RegistryLogin> login{};
};

}  // namespace hutch
