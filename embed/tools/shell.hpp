#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/command.hpp>

// How a model's script reaches a shell. It goes in arguments or on stdin and never in a file, so
// that it runs on a full disk too.
namespace hutch::tools {

/// The shells to try, the best first.
inline constexpr std::array<std::string_view, 5> shells{"/bin/bash", "bash", "/bin/sh", "dash",
                                                        "busybox"};

/// What a shell prints on stderr just before it runs the script. Without it the shell is missing or
/// broken, and nothing has run. It is the sequence by which shells tell a terminal that a command's
/// output begins, so neither a terminal nor `plain_text` shows it.
inline constexpr std::string_view start_mark = "\x1b]133;C\a";

/// Has `command` run the script with that shell.
Result<void> give_script(Command& command, std::string_view shell, std::string_view script);

/// Has `command` run the script without a shell, if it is only a program and its arguments.
Result<void> give_words(Command& command, std::string_view script);

/// The start of what a process runs, as the model or the application gave it.
std::string script_of(const ProcessInfo& process);

/// Leaves out each shell that gave way to a later one for the same script.
void drop_failed_shells(std::vector<ProcessInfo>& processes);

}  // namespace hutch::tools
