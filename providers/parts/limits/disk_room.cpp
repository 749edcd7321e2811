#include <algorithm>

#include <hutch/providers/parts/limits/disk_room.hpp>

namespace hutch {

bool eats_reserve(DiskRoom room, std::uint64_t all, std::uint64_t own) {
  return room.free < room.reserve && room.free < all && own > room.free / 8;
}

std::vector<std::size_t> find_fillers(DiskRoom room, std::uint64_t fall,
                                      const std::vector<DiskGrowth>& growth) {
  std::uint64_t all = 0;
  std::uint64_t growing = 0;
  for (const auto& one : growth) {
    all += one.total;
    growing += one.recent > 0 ? 1 : 0;
  }
  std::vector<std::size_t> fillers;
  for (std::size_t index = 0; index < growth.size(); ++index) {
    const auto [total, recent] = growth[index];
    if (fall > 0 && 4 * growing * recent >= fall && eats_reserve(room, all, total)) {
      fillers.push_back(index);
    }
  }
  return fillers;
}

Duration time_to_next_look(DiskRoom room, std::uint64_t per_second) {
  constexpr Duration shortest{5};
  constexpr Duration longest{1000};
  if (room.reserve == 0) {
    return longest;
  }
  const auto at_stake = std::min(room.free / 4, per_second);
  return std::max(shortest, longest * static_cast<std::int64_t>(at_stake) /
                                static_cast<std::int64_t>(per_second));
}

}  // namespace hutch
