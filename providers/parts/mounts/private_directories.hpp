#pragma once

#include <filesystem>

#include <hutch/providers/parts/mounts/host_paths.hpp>

namespace hutch {

class Services;

/// Every path to a directory of Hutch's own, which no mount may show: this runtime's state,
/// checkpoints and templates, and the default places of other runtimes'. One that is missing is
/// made if it would appear in one of the `mounted` directories, so that it can be hidden before it
/// has content.
Result<Paths> private_directories(Services& services, const std::filesystem::path& templates,
                                  const Paths& mounted);

}  // namespace hutch
