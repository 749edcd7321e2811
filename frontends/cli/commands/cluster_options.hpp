#pragma once

#include <optional>
#include <vector>

#include <hutch/embed/cluster/cluster.hpp>
#include <hutch/frontends/cli/subcommand.hpp>

namespace hutch::cli {

/// The options that make a server a node.
std::vector<Option> cluster_options();

/// What they say, or nothing if none was given.
Result<std::optional<ClusterOptions>> cluster_from(const Arguments& arguments);

}  // namespace hutch::cli
