#include <sys/sysinfo.h>
#include <sys/wait.h>

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include <hutch/messages/session.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/limits/delegation.hpp>
#include <hutch/providers/parts/limits/cgroup.hpp>
#include <hutch/providers/parts/limits/cgroup_parent.hpp>
#include <hutch/providers/parts/limits/validate.hpp>
#include <support/cgroups.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

namespace hutch::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;

constexpr Limits all_three{.memory = 32 << 20, .pids = 8, .cpus = 0.5};

const MountTable hybrid = parse_mount_table(
    "36 27 0:32 / /sys/fs/cgroup rw - tmpfs tmpfs rw,mode=755\n"
    "37 36 0:33 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "38 36 0:34 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
    "39 36 0:35 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
    "40 36 0:36 / /sys/fs/cgroup/the\\040unified rw - cgroup2  rw,nsdelegate\n");

/// Starts shell text in a group.
pid_t start_in(const Cgroup& group, const char* shell) {
  const auto entrances = group.groups().entrances;
  const pid_t child = ::fork();
  if (child == 0) {
    for (const int entrance : entrances) {
      if (::write(entrance, "0", 1) != 1) {
        ::_exit(125);
      }
    }
    ::execl("/bin/sh", "sh", "-c", shell, nullptr);
    ::_exit(127);
  }
  return child;
}

/// Runs shell text in a group, and returns its wait status.
int run_in(const Cgroup& group, const char* shell) {
  const pid_t child = start_in(group, shell);
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  return status;
}

std::shared_ptr<CommonGroups> open_common(std::optional<std::uint64_t> memory = {},
                                          const fs::path& delegated = {}) {
  ask_for_cgroups();
  return must(CommonGroups::open(
      {.name = "hutch-test-" + make_uid(), .delegated = delegated, .memory = memory}));
}

Result<std::shared_ptr<Cgroup>> make_group(const Limits& limits) {
  return Cgroup::create(open_common(), "sandbox", limits);
}

constexpr const char* takes_64_mebibytes = "exec dd if=/dev/zero of=/dev/null bs=64M count=1";

}  // namespace

TEST_CASE("a controller is found in its v1 hierarchy, or else in v2") {
  const auto* membership = "4:memory:/docker/abc/job\n3:cpuset:/\n2:cpu,cpuacct:/a:b\n0::/app\n";
  CHECK(locate_cgroup("cpu", membership, hybrid) ==
        CgroupPlace{CgroupVersion::v1, "/sys/fs/cgroup/cpu,cpuacct/a:b"});
  CHECK(locate_cgroup("memory", membership, hybrid) ==
        CgroupPlace{CgroupVersion::v1, "/sys/fs/cgroup/memory/job"});
  CHECK(locate_cgroup("pids", membership, hybrid) ==
        CgroupPlace{CgroupVersion::v2, "/sys/fs/cgroup/the unified/app"});
}

TEST_CASE("a group that no mount shows is not found") {
  CHECK_FALSE(locate_cgroup("memory", "4:memory:/docker/abcd\n0::/\n", hybrid));
  CHECK_FALSE(locate_cgroup("pids", "5:pids:/\n0::/\n", hybrid));
  CHECK_FALSE(locate_cgroup("pids", "0::/../other\n", hybrid));
  CHECK_FALSE(locate_cgroup("pids", "", hybrid));
  CHECK_FALSE(locate_cgroup("pids", "0::/\n", parse_mount_table("garbage\n- -\n")));
}

TEST_CASE("limits become each version's settings") {
  using Settings = std::vector<CgroupSetting>;
  const auto v1 = CgroupVersion::v1;
  const auto v2 = CgroupVersion::v2;
  CHECK(settings_for("memory", v2, all_three) == Settings{{"memory.max", "33554432"}});
  CHECK(settings_for("memory", v1, all_three) == Settings{{"memory.limit_in_bytes", "33554432"}});
  CHECK(settings_for("pids", v2, all_three) == Settings{{"pids.max", "8"}});
  CHECK(settings_for("cpu", v2, all_three) == Settings{{"cpu.max", "50000 100000"}});
  CHECK(settings_for("cpu", v1, {.cpus = 0.01}) ==
        Settings{{"cpu.cfs_period_us", "100000"}, {"cpu.cfs_quota_us", "1000"}});
}

TEST_CASE("a limit out of range is an invalid argument") {
  must(validate_limits({}));
  must(validate_limits({.memory = 1 << 20, .pids = 1, .cpus = 0.01, .disk = 64 << 10}));
  for (const Limits& limits : std::vector<Limits>{{.memory = 0},
                                                  {.memory = UINT64_MAX},
                                                  {.pids = 0},
                                                  {.pids = UINT32_MAX},
                                                  {.cpus = 0},
                                                  {.cpus = -1},
                                                  {.cpus = NAN},
                                                  {.cpus = INFINITY},
                                                  {.disk = 0},
                                                  {.disk = UINT64_MAX}}) {
    const auto error = error_of(validate_limits(limits));
    CHECK(error.code == Errc::invalid_argument);
    CHECK_THAT(error.message, Contains("must be from"));
  }
}

TEST_CASE("a delegated group that is no cgroup is refused with the cure") {
  const TemporaryDirectory plain;
  for (const auto& path : {plain.path(), plain / "missing"}) {
    const auto error = error_of(Cgroup::create(open_common({}, path), "sandbox", all_three));
    CHECK(error.code == Errc::isolation_unavailable);
    CHECK_THAT(error.message, Contains("not a v2 cgroup") && Contains("`cgroup` option"));
  }
  CHECK(must(Cgroup::create(open_common({}, plain.path()), "sandbox", {}))->places().empty());
  CHECK(fs::is_empty(plain.path()));
  for (const auto& check : check_sharing(plain.path())) {
    CHECK_THAT(error_of(check.outcome).message, Contains("not a v2 cgroup"));
  }
  for (const auto& check : check_limits(plain.path())) {
    CHECK_THAT(error_of(check.outcome).message, Contains(check.name));
  }
}

TEST_CASE("groups are made beneath the process's own, which stays where it is") {
  ask_for_cgroups();
  const auto before = must(read_kernel_file("/proc/self/cgroup"));
  auto made = make_group(all_three);
  if (lacks_cgroups(made)) {
    return;
  }
  const auto group = must(std::move(made));
  const auto places = group->places();
  CHECK(places.front().directory.parent_path().parent_path() ==
        must(prepare_cgroup_parent(must(OwnCgroups::read()), "memory", {})).directory);
  CHECK(run_in(*group, "grep -q hutch-test /proc/self/cgroup") == 0);
  CHECK(must(read_kernel_file("/proc/self/cgroup")) == before);

  must(group->remove());
  must(group->remove());
  for (const auto& place : places) {
    CHECK_FALSE(fs::exists(place.directory));
  }
}

TEST_CASE("a group counts the processes that the kernel kills for memory") {
  auto made = make_group({.memory = 16 << 20});
  if (lacks_cgroups(made)) {
    return;
  }
  const auto group = must(std::move(made));
  CHECK(run_in(*group, "exec dd if=/dev/zero of=/dev/null bs=4M count=1 2>/dev/null") == 0);
  CHECK(group->oom_counter()() == 0);
  CHECK(run_in(*group, takes_64_mebibytes) == SIGKILL);
  CHECK(group->oom_counter()() > 0);
  CHECK(group->memory().value() < 16 << 20);
  CHECK_FALSE(group->pids());
  must(group->remove());
}

TEST_CASE("sandboxes leave the runtime an eighth of the memory, within bounds") {
  constexpr std::uint64_t mebibyte = 1 << 20;
  CHECK(memory_for_sandboxes(64 * mebibyte) == 32 * mebibyte);
  CHECK(memory_for_sandboxes(256 * mebibyte) == 192 * mebibyte);
  CHECK(memory_for_sandboxes(8192 * mebibyte) == 7168 * mebibyte);
  CHECK(memory_for_sandboxes(65536 * mebibyte) == 63488 * mebibyte);
}

TEST_CASE("the common limit on memory holds every group, and each kill is counted for its own") {
  if (struct sysinfo host{}; ::sysinfo(&host) != 0 || host.totalswap > 0) {
    WARN("Left out, as the common limit lets commands swap");
    return;
  }
  const auto common = open_common(32 << 20);
  if (lacks_cgroups(common->find("memory"))) {
    return;
  }
  const auto plain = must(Cgroup::create(common, "plain", {}));
  CHECK_FALSE(plain->groups().per_command);
  CHECK(plain->groups().shown.empty());
  for (const auto& place : plain->places()) {
    CHECK_FALSE(fs::exists(oom_file(place)));
  }
  CHECK(run_in(*plain, takes_64_mebibytes) == SIGKILL);
  const auto plain_kills = plain->oom_counter()();
  CHECK(plain_kills > 0);

  const auto roomy = must(Cgroup::create(common, "roomy", {.memory = 256 << 20}));
  CHECK(roomy->groups().per_command);
  CHECK(run_in(*roomy, takes_64_mebibytes) == SIGKILL);
  const auto roomy_kills = roomy->oom_counter()();
  CHECK(roomy_kills > 0);
  CHECK(plain->oom_counter()() == plain_kills);

  CHECK(run_in(*plain, takes_64_mebibytes) == SIGKILL);
  CHECK(plain->oom_counter()() > plain_kills);
  CHECK(roomy->oom_counter()() == roomy_kills);
  must(plain->remove());
  must(roomy->remove());
}

TEST_CASE("a hierarchy is shown with a group only if that is the sandbox's own") {
  const auto common = open_common();
  auto made = Cgroup::create(common, "sandbox", {.cpus = 1});
  if (lacks_cgroups(made)) {
    return;
  }
  const auto& shown = (*made)->groups().shown;
  if (common->v1_hierarchy("cpu").empty()) {
    REQUIRE(shown.size() == 1);
    CHECK((shown[0].controllers.empty() && shown[0].has_group));
    CHECK((*made)->groups().directory >= 0);
    return;
  }
  for (const char* controller : {"cpu", "cpuacct", "cpuset", "memory"}) {
    const auto hierarchy = common->v1_hierarchy(controller);
    const auto found = std::ranges::find(shown, hierarchy, &guest::ShownHierarchy::controllers);
    REQUIRE(found != shown.end());
    CHECK(found->has_group == (hierarchy == common->v1_hierarchy("cpu")));
  }
}

TEST_CASE("a frozen group whose process was killed can be removed") {
  const auto common = open_common();
  if (lacks_cgroups(common->find("freezer"))) {
    return;
  }
  const auto group = must(Cgroup::create(common, "sandbox", {}));
  const TemporaryDirectory files;
  const auto mark = files / "began";
  const pid_t child = start_in(*group, fmt::format(": >{}; exec sleep 60", mark.string()).c_str());
  REQUIRE(eventually([&] { return fs::exists(mark); }));

  std::stop_source called_off;
  called_off.request_stop();
  CHECK(error_of(group->freeze(called_off.get_token())).code == Errc::cancelled);
  CHECK_FALSE(group->is_frozen());

  must(group->freeze({}));
  ::kill(child, SIGKILL);
  must(group->remove());
  CHECK(::waitpid(child, nullptr, 0) == child);
  must(group->thaw());
}

TEST_CASE("where limits work, checking them and asking for a group change nothing") {
  if (lacks_cgroups(make_group(all_three))) {
    return;
  }
  const auto before = must(read_kernel_file("/proc/self/cgroup"));
  must(enter_delegated_group(all_three));
  must(enter_delegated_group({}));
  CHECK(must(read_kernel_file("/proc/self/cgroup")) == before);
  for (const auto& check : check_limits()) {
    CHECK_THAT(must(check.outcome), Contains("cgroup v"));
  }
}

}  // namespace hutch::test
