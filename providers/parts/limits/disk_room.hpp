#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <hutch/messages/time.hpp>

// The rules for the room that the runtime keeps on its disk, as pure functions. They hold for
// bytes and for inodes alike.

namespace hutch {

/// What is left of one of a file system's resources.
struct DiskRoom {
  std::uint64_t free = 0;
  /// What the runtime keeps for itself. It is zero for a resource that has no bound.
  std::uint64_t reserve = 0;

  /// Whether sandboxes' growth is counted. That begins well above the reserve, since it takes two
  /// measurements to tell who is growing.
  bool is_short() const { return free < 4 * reserve; }
};

/// How much a sandbox has grown since room became short, and since the measurement before.
struct DiskGrowth {
  std::uint64_t total = 0;
  std::uint64_t recent = 0;
};

/// Whether a sandbox that has grown by `own`, of `all` for all sandboxes, is eating the reserve.
/// Sandboxes may take half of what they found, however little that was. One that has taken a small
/// part of what is left is never to blame.
bool eats_reserve(DiskRoom room, std::uint64_t all, std::uint64_t own);

/// The indexes of the sandboxes that eat the reserve, and that had a large part in the `fall` of
/// the free room since the measurement before.
std::vector<std::size_t> find_fillers(DiskRoom room, std::uint64_t fall,
                                      const std::vector<DiskGrowth>& growth);

/// How long the room can be left unwatched, if writers take at most `per_second`.
Duration time_to_next_look(DiskRoom room, std::uint64_t per_second);

}  // namespace hutch
