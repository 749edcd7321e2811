#pragma once

#include <memory>
#include <string>

#include <hutch/providers/provider.hpp>

namespace hutch {

struct FilesOptions {
  /// What the workspace is kept under. The session's id if empty.
  std::string id{};
};

/// A workspace with files and checkpoints, and no commands.
std::shared_ptr<Provider> files_sandbox(FilesOptions options = {});

}  // namespace hutch
