#pragma once

#include <string>
#include <vector>

#include <hutch/frontends/cli/lean/host_view.hpp>
#include <hutch/messages/command.hpp>

namespace hutch::cli::host_tools {

/// A tool that keeps several versions of others, such as pyenv or mise.
struct Manager {
  std::string name{};
  /// PATH has taken the manager into account if it names a directory beneath this one.
  Path root{};
  /// What its programs need. The rest holds logins, caches and Git remotes.
  std::vector<Path> parts{};
  Env env{};
  /// Its directories of programs, for a PATH that lacks them.
  std::vector<Path> programs{};
  /// Its directory of shims, if they cannot work in a sandbox. `programs` then takes its place.
  Path shims{};
  /// Tools that its settings ask for in a version which Hutch cannot find.
  std::vector<std::string> unresolved{};
  /// Whether the shell knows of it and has chosen the system's programs instead.
  bool turned_off = false;
};

/// The managers that the user has, with the versions that they choose in `directory`. None of them
/// is run, because a project's settings, which a sandbox may have written, can make them run code.
std::vector<Manager> find_managers(const Path& directory);

}  // namespace hutch::cli::host_tools
