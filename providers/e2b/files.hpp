#pragma once

#include <memory>

#include <hutch/providers/e2b/envd.hpp>
#include <hutch/providers/file_system.hpp>

namespace hutch::e2b_client {

/// A sandbox's files through envd. It has no call for modes, so `commands` runs `chmod`.
std::shared_ptr<FileSystem> remote_files(std::shared_ptr<Envd> envd,
                                         std::shared_ptr<CommandRunner> commands);

}  // namespace hutch::e2b_client
