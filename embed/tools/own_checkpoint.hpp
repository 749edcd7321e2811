#pragma once

#include <string>

#include <hutch/embed/sandbox.hpp>
#include <hutch/platform/task.hpp>

namespace hutch::tools {

/// Refuses a checkpoint that is not the session's own, and names those that are. A runtime's
/// sessions share one set of names, and a model must not reach another's files.
Task<Result<void>> check_own_checkpoint(Sandbox box, std::string name);

}  // namespace hutch::tools
