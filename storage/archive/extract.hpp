#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <hutch/storage/archive/tar_reader.hpp>
#include <hutch/storage/ownership.hpp>

namespace hutch::storage {

/// How an archive says that a lower layer's files are deleted.
enum class Whiteouts : std::uint8_t {
  none,     ///< It does not.
  overlay,  ///< As an overlay does on disk: by devices 0:0 and `user.overlay.*` attributes.
  oci,      ///< As an image's layer does: by names that begin with `.wh.`.
};

struct ExtractOptions {
  Whiteouts whiteouts = Whiteouts::none;
  /// If given, every member must lie in this folder, whose contents are what is extracted.
  std::string folder{};
  /// Is given each member's user and group as slots, and slot 0 for the directory itself. Without
  /// it, all is the caller's, and files lose their setuid and setgid bits.
  OwnerPlacer* owners = nullptr;
};

/// Extracts the rest of a hostile archive into an empty directory that nobody else can write to.
/// A leading `/` is dropped; `..` and a path through a symlink are refused. Devices are left
/// out. `reader` is used within `as_every_owner`.
Result<void> extract(TarReader& reader, const std::filesystem::path& directory, SizeLimit& limit,
                     const ExtractOptions& options);

}  // namespace hutch::storage
