#pragma once

#include <span>
#include <string>

#include <hutch/frontends/cli/subcommand.hpp>

namespace hutch::cli {

/// hutch(1), in roff.
std::string man_page(std::span<const Subcommand> subcommands);

std::string bash_completion(std::span<const Subcommand> subcommands);

}  // namespace hutch::cli
