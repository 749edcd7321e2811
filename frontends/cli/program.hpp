#pragma once

#include <cstdint>

#include <hutch/messages/error.hpp>

namespace hutch::cli {

/// The command is two programs, because loading libraries is most of a short run's cost.
enum class Program : std::uint8_t {
  lean,  ///< `hutch`: runs one command on this machine, and leaves all else to the other.
  full,  ///< `hutch-full`: has every subcommand and provider.
};

/// Runs the registered subcommand that the arguments name, and returns the exit status.
int run_program(Program program, int argc, char** argv);

/// In the lean program, becomes the full one, with the same arguments. In that one, does nothing.
Result<void> need_full_program();

}  // namespace hutch::cli
