#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <stop_token>

// A SIGKILL can leave a file operation's temporary name in a sandbox's tree. A mark beside the tree
// shows that a run did not end in order, so that no write and no other start pays for a search.

namespace hutch::local {

/// When the mark was set, by the clock of file systems, if it is there.
std::optional<std::chrono::system_clock::time_point> run_began(const std::filesystem::path& tree);

/// Sets the mark. If it is there already, first removes what the last run left.
/// A failure to mark or to remove does not keep the sandbox from starting.
void begin_run(const std::filesystem::path& tree, const std::stop_token& stop);

void end_run(const std::filesystem::path& tree);

}  // namespace hutch::local
