#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/storage/sha256.hpp>
#include <hutch/storage/templates/ignore_rules.hpp>
#include <hutch/storage/templates/layered_root.hpp>

// What a COPY reads. Use it within `as_every_owner`.

namespace hutch::storage {

struct SourceEntry {
  /// The way from the source, which is empty for the source itself.
  std::string path{};
  /// Where it lies on the host. No symlink leads there.
  std::filesystem::path place{};
  struct stat status {};
};

/// A file, or a directory and all that is in it.
struct CopySource {
  std::string name{};
  /// The source itself comes first, and a directory before what it holds.
  std::vector<SourceEntry> entries{};

  bool is_directory() const { return S_ISDIR(entries.front().status.st_mode); }
};

/// What a path or a pattern names. A path that names nothing is `not_found`. A symlink that it
/// names is followed within `root`, and one in a directory stays a symlink.
Result<std::vector<CopySource>> find_sources(const LayeredRoot& root, std::string_view pattern,
                                             const IgnoreRules& ignored,
                                             const std::stop_token& stop);

/// Hands each piece of a file that is no hole to `receive`, with its offset. It fails if the file
/// has changed since it was found.
Result<void> read_source_file(const SourceEntry& file,
                              const std::function<Result<void>(std::string_view, off_t)>& receive,
                              const std::stop_token& stop);

/// Adds names, modes and contents to `hash`, but neither owners nor times.
Result<void> hash_source(const CopySource& source, Sha256& hash, const std::stop_token& stop);

}  // namespace hutch::storage
