#pragma once

#include <span>
#include <string>
#include <string_view>

#include <hutch/frontends/cli/subcommand.hpp>

namespace hutch::cli {

/// "-e, --env NAME=VALUE", and what is said of it.
std::string term_of(const Option& option);
std::string meaning_of(const Option& option);

struct Variable {
  std::string_view name{};
  std::string_view meaning{};
  /// Whether the subcommands that use a server read this variable.
  bool for_clients = false;
};

/// The environment variables that the program reads.
std::span<const Variable> variables();

/// "hutch stop NAME [OPTIONS]".
std::string synopsis_of(const Subcommand& subcommand);

/// The help of the whole program.
std::string overview(std::span<const Subcommand> subcommands);

/// The help of the subcommands that share a first word.
std::string family_help(std::string_view family, std::span<const Subcommand> members);

std::string help_of(const Subcommand& subcommand);

}  // namespace hutch::cli
