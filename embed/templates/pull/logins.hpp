#pragma once

#include <stop_token>
#include <string>

#include <hutch/messages/error.hpp>
#include <hutch/messages/registry_access.hpp>

namespace hutch::pull {

/// What `docker login` stored for a registry, as the text of an authentication file for skopeo.
/// It is empty if there is no login.
Result<std::string> find_login(const std::string& registry, const std::stop_token& stop);

/// The same text, for a login that is given.
std::string login_file(const std::string& registry, const RegistryLogin& login);

}  // namespace hutch::pull
