#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>

namespace hutch::local {

/// The file that changes with every package that dpkg installs or removes, from the root.
inline constexpr const char* dpkg_status_file = "var/lib/dpkg/status";

/// What dpkg and ucf have recorded of the packages' part of /etc. Paths start from /etc.
struct ShippedEtc {
  /// Every file, directory and symlink.
  std::set<std::string> paths{};
  /// Each regular file's checksum. It has several if it has passed from one package to another.
  std::multimap<std::string, std::string> checksums{};
  /// For some of those checksums, a file outside /etc that a package ships with the same content.
  std::map<std::string, std::filesystem::path> originals{};
};

/// Nothing if dpkg does not manage the system at `root`.
Result<std::optional<ShippedEtc>> read_dpkg_records(const std::filesystem::path& root);

/// The checksum that dpkg would record for this content.
std::string dpkg_checksum(std::string_view content);

}  // namespace hutch::local
