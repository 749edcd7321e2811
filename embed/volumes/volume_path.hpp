#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <hutch/embed/volumes/volume.hpp>
#include <hutch/providers/parts/file_service/server/root.hpp>
#include <hutch/storage/host_ids.hpp>

namespace hutch {

/// One path in a volume, seen from the host while sandboxes may be changing the tree. The kernel
/// resolves the way to it within the volume, and each change is made through a descriptor, or to a
/// single name that is not followed. Use it within `as_every_owner`.
class VolumePath {
 public:
  static Result<VolumePath> open(const std::filesystem::path& files, const std::string& path,
                                 std::shared_ptr<const HostIds> ids);

  Result<VolumeEntry> stat() const;
  Result<std::vector<VolumeEntry>> list(std::uint32_t depth) const;
  Result<Fd> open_file() const;
  Result<VolumeEntry> make_directory(const VolumeWriteOptions& options) const;
  Result<VolumeEntry> set_attributes(const VolumeAttributes& attributes) const;
  Result<void> remove() const;

  /// Fails if `replace_with` would as things stand, and changes nothing.
  Result<void> check_writable(const VolumeWriteOptions& options) const;

  /// Gives a file of the same file system this name.
  Result<VolumeEntry> replace_with(const std::filesystem::path& draft,
                                   const VolumeWriteOptions& options) const;

 private:
  VolumePath(file_server::Root root, std::string path, std::shared_ptr<const HostIds> ids)
      : root_(std::move(root)), path_(std::move(path)), ids_(std::move(ids)) {}

  Failure failure(file_server::Fault fault = errno) const;
  Result<Fd> open_entry(const std::string& path) const;
  Result<VolumeEntry> describe(const Fd& entry, std::string path) const;
  Result<file_server::Place> locate(const VolumeWriteOptions& options) const;
  Result<void> apply(const Fd& entry, const VolumeAttributes& attributes) const;
  Result<void> check(const VolumeAttributes& attributes, bool is_directory) const;
  Result<void> add_directory(const file_server::Place& place, VolumeAttributes attributes) const;

  file_server::Root root_;
  /// Absolute and normal.
  std::string path_;
  std::shared_ptr<const HostIds> ids_;
};

}  // namespace hutch
