#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <optional>

namespace hutch {

/// Whom files belong to on the host.
struct Owner {
  uid_t user = 0;
  gid_t group = 0;

  bool operator==(const Owner&) const = default;
};

/// The identity that root's confined sandboxes have on the host. Anyone else's keep their user's.
inline std::optional<Owner> sandbox_owner() {
  // No distribution hands this id out, and it lies in the 65,536 that a container usually maps.
  constexpr Owner unprivileged{.user = 65533, .group = 65533};
  return ::geteuid() == 0 ? std::optional{unprivileged} : std::nullopt;
}

}  // namespace hutch
