#pragma once

#include <span>
#include <string>

#include <hutch/frontends/cli/subcommand.hpp>

namespace hutch::cli {

/// The options that every subcommand takes.
std::vector<Option> universal_options();

/// Reads the words after a subcommand's name. With `--help`, nothing is required.
Result<Arguments> parse_arguments(const Subcommand& subcommand, std::span<const std::string> words);

/// Whether `--json` is among the options, for reporting that they cannot be parsed.
bool asks_for_json(std::span<const std::string> words);

}  // namespace hutch::cli
