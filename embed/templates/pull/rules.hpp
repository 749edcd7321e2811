#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/embed/templates/pull/reference.hpp>
#include <hutch/messages/command.hpp>
#include <hutch/messages/registry_access.hpp>

// Where a pull may go and what its failures mean, as pure functions.

namespace hutch::pull {

/// One place to get an image from.
struct Source {
  Reference image{};
  /// The only hosts that it may lead to, if they are limited.
  std::optional<HostRules> allow{};
};

/// The places to try, in order: the mirror if the image is Docker Hub's, and the image's own
/// registry. One that `access` does not allow is `permission_denied`.
Result<std::vector<Source>> sources_of(const Reference& image, const RegistryAccess& access);

/// Whether a registry is on this machine. Only such a one may speak plain HTTP.
bool is_loopback(std::string_view registry);

/// The ports of 127.0.0.1 that a source with limited hosts may reach.
std::vector<std::uint16_t> loopback_ports(const Source& source);

/// The variables that choose skopeo's proxies, given this program's `own` variables.
Env proxy_variables(const Source& source, const Env& own);

/// The error that a complaint of skopeo's stands for.
Error explain(std::string_view complaint, const Source& source);

}  // namespace hutch::pull
