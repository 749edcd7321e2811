#pragma once

#include <string>

#include <hutch/messages/command.hpp>

namespace hutch::monty {

/// The Python that a command asks for, without its Markdown fence. What Monty has no use for, such
/// as arguments or variables, is `invalid_argument`.
Result<std::string> python_source(const Command& command);

}  // namespace hutch::monty
