#pragma once

#include <memory>

#include <hutch/embed/sandbox.hpp>

namespace hutch::tools {

/// The sole right, among this process's tool calls, to change a sandbox's files. Models send edits
/// of one file side by side, and without it each would undo the others.
class Turn;

/// Waits for the turns asked for earlier to be dropped. Up to 1,024 calls wait for one sandbox.
Pending<std::shared_ptr<Turn>> take_turn(const Sandbox& box);

}  // namespace hutch::tools
