#pragma once

#include <hutch/embed/profiles/profiles.hpp>
#include <hutch/providers/docker/docker.hpp>

namespace hutch {

/// `standard_providers` with `docker` and `e2b`. Link `hutch::all_providers`.
ProviderBuilders all_providers();

/// The options that the `docker` builder uses. A builder of your own can start from them to set
/// what no profile can, such as `on_pull`.
DockerOptions docker_options(const Profile& profile, const SessionContext& session);

}  // namespace hutch
