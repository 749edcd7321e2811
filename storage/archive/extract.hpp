#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include <hutch/storage/archive/tar_reader.hpp>
#include <hutch/storage/owner.hpp>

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
  /// The caller, if absent.
  std::optional<Owner> owner{};
};

/// Extracts the rest of a hostile archive into an empty directory that nobody else can write to.
/// A leading `/` is dropped; `..` and a path through a symlink are refused. Devices and the setuid
/// and setgid bits of files are left out.
Result<void> extract(TarReader& reader, const std::filesystem::path& directory, SizeLimit& limit,
                     const ExtractOptions& options);

}  // namespace hutch::storage
