#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/files.hpp>
#include <hutch/messages/search.hpp>
#include <hutch/messages/time.hpp>

namespace hutch {

/// Which entries of a tree `FileSystem::walk` visits.
struct WalkOptions {
  /// As in `FileQuery`, with braces expanded.
  std::vector<std::string> globs{};
  bool include_ignored = false;
  /// How many levels to visit. Zero means all.
  std::uint32_t depth = 0;
  /// Visits only text files, each with its content and without its size and time. The walk's path
  /// may then be a file, whose entry has an empty path.
  bool contents = false;
  /// A file may be passed over unless it holds a word of each group. The words are ASCII in lower
  /// case, and stand for either case.
  std::vector<std::vector<std::string>> needles{};
  /// After this long the walk ends as `LeftOut::incomplete`.
  Duration time_limit = std::chrono::seconds{20};
};

/// Receives a walk's entries by name, each directory before what is in it. Either call ends the
/// walk by returning false.
class WalkVisitor {
 public:
  virtual ~WalkVisitor() = default;

  /// The entry's path is relative to the walk's, and it has no mode, owner or group.
  virtual bool entry(const FileInfo& entry) = 0;

  /// The next bytes of the last entry.
  virtual bool content(std::string_view bytes) = 0;
};

}  // namespace hutch
