#pragma once

#include <cstddef>
#include <functional>
#include <stop_token>

#include <hutch/embed/sandbox.hpp>

namespace hutch::mcp {

/// Serves one client on stdin and stdout, a message a line, until it leaves or `stop` is requested.
/// Calls that are still under way then are cancelled, and answer so. Gives how many of them the end
/// of stdin cut short, whose sender may have expected results. `on_leaving` is called as soon as no
/// more requests will be read, before the wait for those calls.
Result<std::size_t> serve_stdio(const Sandbox& sandbox, const std::stop_token& stop,
                                const std::function<void()>& on_leaving);

}  // namespace hutch::mcp
