#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <hutch/messages/command.hpp>

namespace hutch::storage {

struct ImageLayer {
  /// It is empty if the image lacks the file, as a pulled one does for layers that are stored.
  std::filesystem::path file{};
  /// The SHA-256 of the file as it is, if the image states one, and of the uncompressed tar.
  std::string file_digest{};
  std::string tar_digest{};
};

/// What Hutch takes from a container image.
struct Image {
  /// Lowest first.
  std::vector<ImageLayer> layers{};
  Env env{};
  std::string working_directory{};
  std::string user{};
};

/// How images spell what `uname -m` prints, and that for this machine.
std::string architecture_name(std::string_view machine);
std::string host_architecture();

/// Whether a directory holds an OCI layout or an unpacked `docker save`, not a root file system.
bool is_image(const std::filesystem::path& directory);

/// Reads the one image for this machine in such a directory, and checks its documents' digests.
Result<Image> read_image(const std::filesystem::path& directory);

}  // namespace hutch::storage
