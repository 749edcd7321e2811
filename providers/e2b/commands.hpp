#pragma once

#include <chrono>
#include <memory>
#include <stop_token>
#include <string>

#include <hutch/providers/commands.hpp>
#include <hutch/providers/e2b/envd.hpp>

namespace hutch::e2b_client {

/// Runs commands through envd, in `working_directory` and with `env` beneath their own variables.
std::shared_ptr<CommandRunner> remote_commands(std::shared_ptr<Envd> envd, Env env,
                                               std::string working_directory);

/// Runs a short command, for something that envd has no call for. `done` gets the beginning of its
/// stdout, or `failure` unless it exits 0.
void run_helper(CommandRunner& commands, Command command, Error failure, Done<std::string> done);

/// The CPU time of the processes of the sandbox's user, who owns none of the machine's services.
Result<std::chrono::nanoseconds> remote_cpu_time(CommandRunner& commands,
                                                 const std::stop_token& stop);

}  // namespace hutch::e2b_client
