#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <optional>

namespace hutch {

/// A user and a group, by number.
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

/// The highest user or group id in a sandbox.
inline constexpr std::uint32_t max_sandbox_id = 65535;

/// On the host, a sandbox's ids lie in numbered slots. Slot 0 is the id of whoever runs Hutch, so
/// it goes to the sandbox's `main` user, who then has that person's rights in a mount. Root takes
/// the slot that this leaves free, and every other id has the slot of its own number. The same call
/// turns a slot back into an id.
constexpr std::uint32_t slot_of(std::uint32_t id, std::uint32_t main) {
  if (id == main) {
    return 0;
  }
  return id == 0 ? main : id;
}

constexpr Owner slot_of(Owner ids, Owner main) {
  return {.user = slot_of(ids.user, main.user), .group = slot_of(ids.group, main.group)};
}

}  // namespace hutch
