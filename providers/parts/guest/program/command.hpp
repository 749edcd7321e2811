#pragma once

#include <sys/types.h>

#include <string_view>
#include <variant>
#include <vector>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/fence_page.hpp>
#include <hutch/providers/parts/guest/protocol.hpp>

namespace hutch::guest {

/// What holds for every command of a subreaper.
struct CommandSettings {
  std::uint64_t max_processes = no_limit;
  /// A process joins a cgroup by writing 0 to one of these.
  std::vector<Fd> cgroups{};
  /// No command starts while it has passed.
  const FencePage* fence = nullptr;
  bool several_users = false;
  /// An errno if the subreaper could not be confined, and must start nothing.
  int error = 0;
};

struct Launched {
  pid_t pid = 0;
  /// The master side, if it runs on a terminal.
  Fd terminal{};
};

/// Starts a command as a child, in a session of its own. A program that is missing or cannot be
/// executed still makes a child, which says so on its stderr and exits with 127 or 126.
std::variant<Launched, Failed> launch(const Run& run, std::string_view text,
                                      std::vector<Fd> attached, const CommandSettings& settings);

}  // namespace hutch::guest
