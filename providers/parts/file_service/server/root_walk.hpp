#pragma once

#include <cstddef>
#include <string>

#include <hutch/providers/parts/file_service/server/root.hpp>
#include <hutch/providers/walk.hpp>

namespace hutch::file_server {

/// The bounds of `WalkOptions::needles`.
inline constexpr std::size_t max_needle_groups = 4;
inline constexpr std::size_t max_needle_bytes = 64;

/// Whether a walk may start threads. Only a server, which is a process of its own, lets it.
enum class Threads : bool { one, several };

/// Carries out `FileSystem::walk` on the files under a root.
Outcome<LeftOut> walk_root(const Root& root, const std::string& path, const WalkOptions& options,
                           WalkVisitor& visitor, const KeepGoing& keep_going,
                           Threads threads = Threads::one);

}  // namespace hutch::file_server
