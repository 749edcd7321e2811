#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include <hutch/messages/error.hpp>
#include <hutch/messages/json_fields.hpp>
#include <hutch/messages/time.hpp>
#include <hutch/messages/workspace.hpp>

namespace hutch {

inline constexpr std::size_t max_volume_name_bytes = 128;

/// A named directory that outlives sandboxes, and that any number of them can mount.
struct VolumeInfo {
  std::string name{};
  /// Tells it from every other volume that has had the name.
  std::string uid{};
  Time created_at{};

  static constexpr JsonSchema json_schema{"Volume"};
  static constexpr void json_fields(auto field) {
    field("name", &VolumeInfo::name);
    field("uid", &VolumeInfo::uid, {"Never reused"});
    field("created_at", &VolumeInfo::created_at);
  }
};

/// A name has letters, digits, `_` and `-`, and nothing else.
Result<void> validate_volume_name(std::string_view name);

/// A mount of a volume. Its `host` is `volume:NAME`, which means the same on every machine.
Mount volume_mount(std::string_view name, std::string guest, bool read_only = false);

/// The name of the volume that a mount's `host` stands for, unless it is a path.
std::optional<std::string> volume_named_by(std::string_view host);

}  // namespace hutch
