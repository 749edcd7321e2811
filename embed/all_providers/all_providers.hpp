#pragma once

#include <hutch/embed/profiles/profiles.hpp>
#include <hutch/embed/templates/templates.hpp>
#include <hutch/messages/log.hpp>
#include <hutch/providers/docker/docker.hpp>

namespace hutch {

/// `standard_providers` with `docker` and `e2b`. Link `hutch::all_providers`.
ProviderBuilders all_providers();

/// The options that the `docker` builder uses. A builder of your own can start from them to set
/// what no profile can, such as `on_pull`.
DockerOptions docker_options(const Profile& profile, const SessionContext& session);

/// Gives a `local` profile that names an image the template that holds it, as by
/// `Templates::find_or_pull`. Call it before the runtime starts, so that no timeout cuts it short.
/// `log` gets the `notice` of a pull as a warning.
Result<void> pull_image(Profiles& profiles, std::string_view name, const PullOptions& options = {},
                        const LogSink& log = {});

/// The same for every profile.
Result<void> pull_images(Profiles& profiles, const PullOptions& options = {},
                         const LogSink& log = {});

}  // namespace hutch
