#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/storage/owner.hpp>

namespace hutch::storage {

/// One name on a path's way, after symlinks.
struct Waypoint {
  std::string name{};
  /// The type and the permissions, or zero if nothing is there.
  mode_t mode = 0;
  /// On the host.
  Owner owner{};
  /// Where it lies on the host: a file in one layer, a directory in each that adds to it, top
  /// first.
  std::vector<std::filesystem::path> places{};
};

/// Reads a stack of layers as an overlay would show it. Symlinks resolve within it. Use it within
/// `as_every_owner`, or else it takes what the caller may not see for missing.
class LayeredRoot {
 public:
  /// Lowest first.
  explicit LayeredRoot(const std::vector<std::filesystem::path>& layers)
      : roots_(layers.rbegin(), layers.rend()) {}

  /// The way from the root, which may end in names that are not there.
  Result<std::vector<Waypoint>> resolve(std::string_view path) const;

  /// Where a regular file lies on the host, if there is one at `path`.
  std::optional<std::filesystem::path> find_file(std::string_view path) const;

  /// The root directory, which no way includes.
  Waypoint top() const { return {.mode = S_IFDIR, .places = roots_}; }

  /// One name in a directory, or all in order. Neither follows a symlink.
  static Waypoint child(const Waypoint& directory, std::string name);
  static Result<std::vector<Waypoint>> children(const Waypoint& directory);

 private:
  std::vector<std::filesystem::path> roots_;
};

}  // namespace hutch::storage
