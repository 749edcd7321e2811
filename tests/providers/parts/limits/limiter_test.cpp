#include <algorithm>
#include <iterator>
#include <utility>

#include <hutch/providers/parts/limits/limiter.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <support/cgroups.hpp>
#include <support/checks.hpp>

namespace hutch::test {
namespace {

namespace fs = std::filesystem;

struct Limiters {
  Limiters() { ask_for_cgroups(); }

  /// Whether sandboxes get groups here.
  static bool have_groups() {
    return std::ranges::none_of(check_sharing(),
                                [](const auto& check) { return lacks_cgroups(check.outcome); });
  }

  static fs::path freezer_group(const Limiter& limiter) {
    return fs::read_symlink(storage::descriptor_path(limiter.groups().freezer)).parent_path();
  }

  std::shared_ptr<Services> services = must(Services::open({}));
};

std::ptrdiff_t open_descriptors() {
  return std::distance(fs::directory_iterator{"/proc/self/fd"}, {});
}

}  // namespace

TEST_CASE_METHOD(Limiters, "a governed sandbox keeps no descriptor of its groups") {
  if (!have_groups()) {
    return;
  }
  must(must(Limiter::create(*services, {}))->release());
  const auto before = open_descriptors();
  const auto limits = GENERATE(Limits{}, Limits{.memory = 64 << 20, .pids = 8, .cpus = 1});
  const auto limiter = must(Limiter::create(*services, {.limits = limits}));
  CHECK(open_descriptors() > before);
  Connection connection;
  must(limiter->govern(connection, {.tree = services->state().path()}));
  CHECK(open_descriptors() == before);
  must(limiter->freeze({}));
  must(limiter->release());
}

TEST_CASE_METHOD(Limiters,
                 "a common group that was removed is made again, and goes with its runtime") {
  if (!have_groups()) {
    return;
  }
  auto first = must(Limiter::create(*services, {}));
  const auto common = freezer_group(*first).parent_path();
  must(std::exchange(first, nullptr)->release());
  REQUIRE(fs::remove(common));

  auto second = must(Limiter::create(*services, {}));
  REQUIRE(second->can_freeze());
  const auto again = freezer_group(*second).parent_path();
  must(std::exchange(second, nullptr)->release());
  CHECK(fs::exists(again));
  services.reset();
  CHECK_FALSE(fs::exists(again));
}

TEST_CASE_METHOD(Limiters, "where no group can be made, only a limit is refused") {
  const auto no_cgroup = services->state().path();
  const auto limiter = must(Limiter::create(*services, {.cgroup = no_cgroup}));
  CHECK(limiter->groups().entrances.empty());
  CHECK_FALSE(limiter->can_freeze());
  must(limiter->thaw());
  must(limiter->release());
  CHECK(error_of(Limiter::create(*services, {.limits = {.cpus = 1}, .cgroup = no_cgroup})).code ==
        Errc::isolation_unavailable);
}

}  // namespace hutch::test
