#include <hutch/providers/parts/limits/disk_room.hpp>
#include <support/catch.hpp>

namespace hutch::test {
namespace {

using namespace std::chrono_literals;
using Indexes = std::vector<std::size_t>;

constexpr DiskRoom below_reserve{.free = 900, .reserve = 1000};

}  // namespace

TEST_CASE("nobody fills a disk that has more than its reserve") {
  CHECK(find_fillers({.free = 1100, .reserve = 1000}, 100, {{2900, 100}}).empty());
  CHECK(find_fillers({.free = 0, .reserve = 0}, 100, {{2900, 100}}).empty());
}

TEST_CASE("the fillers are those that have grown much and are still growing") {
  const DiskGrowth filler{.total = 1400, .recent = 100};
  const DiskGrowth modest{.total = 50, .recent = 50};
  const DiskGrowth grew_earlier{.total = 500, .recent = 1};
  CHECK(find_fillers(below_reserve, 251, {modest, filler, grew_earlier, filler}) == Indexes{1, 3});
  CHECK(find_fillers(below_reserve, 0, {filler}).empty());
}

TEST_CASE("many small fillers are all found before the disk is full") {
  const std::vector<DiskGrowth> crowd(100, {.total = 38, .recent = 1});
  CHECK(find_fillers({.free = 200, .reserve = 1000}, 100, crowd).size() == 100);
}

TEST_CASE("sandboxes may take half of what a nearly full disk has left") {
  CHECK(find_fillers({.free = 60, .reserve = 1000}, 40, {{40, 40}}).empty());
  CHECK(find_fillers({.free = 40, .reserve = 1000}, 20, {{60, 20}}) == Indexes{0});
}

TEST_CASE("no sandbox is blamed for what something else writes") {
  CHECK(find_fillers(below_reserve, 500, {{2000, 1}, {0, 0}}).empty());
}

TEST_CASE("the disk is looked at more often as it fills") {
  CHECK(time_to_next_look({.free = UINT64_MAX, .reserve = 10}, 1000) == 1s);
  CHECK(time_to_next_look({.free = 400, .reserve = 10}, 1000) == 100ms);
  CHECK(time_to_next_look({.free = 0, .reserve = 10}, 1000) == 5ms);
  CHECK(time_to_next_look({.free = 0, .reserve = 0}, 1000) == 1s);
}

}  // namespace hutch::test
