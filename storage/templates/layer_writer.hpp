#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/templates/copy_source.hpp>
#include <hutch/storage/templates/layer_store.hpp>

namespace hutch::storage {

/// Where a COPY puts a source, and how. Owners are the sandbox's.
struct CopyTarget {
  /// Absolute. A file goes into it if it ends in `/` or is a directory, and else takes its name.
  std::string path{};
  /// Without this, entries belong to root, or with `keeps_owners` to their own owners.
  std::optional<Owner> owner{};
  bool keeps_owners = false;
  std::optional<mode_t> mode{};
};

/// Fills an empty directory that is to lie on top of `layers`, which have root in slot 0. Paths and
/// their symlinks resolve as they will in the sandbox. Use it within `as_every_owner`.
class LayerWriter {
 public:
  LayerWriter(const LayerStore& store, std::vector<std::filesystem::path> layers,
              const std::filesystem::path& layer, std::stop_token stop);

  /// The directories that are missing on the way get `owner`. The last gets `mode`, if given.
  Result<void> make_directory(const std::string& path, Owner owner,
                              std::optional<mode_t> mode = {});

  /// Copies a file, or what a directory holds.
  Result<void> copy(const CopySource& source, const CopyTarget& target);

  /// Gives the directories their owners and modes.
  Result<void> finish() const;

 private:
  /// A directory of the new layer, and what the lower ones have there.
  struct OpenDirectory {
    std::string path{};
    std::filesystem::path place{};
    Waypoint lower{};
  };

  Result<void> enter(const std::string& path, Owner owner);
  Result<void> copy_alone(const CopySource& file, const CopyTarget& target);
  Result<void> place(const SourceEntry& entry, const std::string& name, const CopyTarget& target);
  Result<void> write_file(const SourceEntry& file, const std::filesystem::path& copy,
                          const Finish& finish) const;
  Finish finish_of(const SourceEntry& entry, const CopyTarget& target);

  const HostIds& ids_;
  OwnerPlacer placer_;
  std::filesystem::path layer_;
  LayeredRoot root_;
  std::stop_token stop_;
  OpenDirectory current_;
  std::map<std::filesystem::path, Finish> directories_;
  /// The copy of each file that has several names, and the reverse.
  std::map<FileId, std::filesystem::path> copies_;
  std::map<std::filesystem::path, FileId> originals_;
};

}  // namespace hutch::storage
