#pragma once

#include <stop_token>
#include <string>

#include <hutch/providers/file_system.hpp>

namespace hutch::search {

/// `FileSystem::walk` for a provider that has none, with a call for each directory and each file.
Result<LeftOut> walk_by_calls(FileSystem& files, const std::string& path,
                              const WalkOptions& options, WalkVisitor& visitor,
                              const std::stop_token& stop);

}  // namespace hutch::search
