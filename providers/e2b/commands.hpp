#pragma once

#include <memory>
#include <string>

#include <hutch/providers/commands.hpp>
#include <hutch/providers/e2b/envd.hpp>

namespace hutch::e2b_client {

/// Runs commands through envd, in `working_directory` and with `env` beneath their own variables.
std::shared_ptr<CommandRunner> remote_commands(std::shared_ptr<Envd> envd, Env env,
                                               std::string working_directory);

}  // namespace hutch::e2b_client
