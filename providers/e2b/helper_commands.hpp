#pragma once

#include <chrono>
#include <stop_token>
#include <string>

#include <hutch/providers/commands.hpp>

// envd has no call for some things that the provider needs, so it runs commands of its own.

namespace hutch::e2b_client {

/// Runs a short command. `done` gets the beginning of its stdout, or `failure` unless it exits 0.
void run_helper(CommandRunner& commands, Command command, Error failure, Done<std::string> done);

/// The CPU time of the processes of the sandbox's user, who owns none of the machine's services.
Result<std::chrono::nanoseconds> remote_cpu_time(CommandRunner& commands,
                                                 const std::stop_token& stop);

}  // namespace hutch::e2b_client
