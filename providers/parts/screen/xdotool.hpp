#pragma once

#include <string>
#include <vector>

#include <hutch/messages/computer.hpp>

/// The command lines that give valid input to the X server.
namespace hutch::x11::xdotool {

using Arguments = std::vector<std::string>;

Arguments command(const input::Move& move);
Arguments command(const input::Click& click);
Arguments command(const input::Drag& drag);
Arguments command(const input::Scroll& scroll);
Arguments command(const input::Key& press);

/// Presses keys, by name or by code, one after another.
Arguments strike(const Arguments& keys);

}  // namespace hutch::x11::xdotool
