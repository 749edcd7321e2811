#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <map>
#include <random>

#include <fmt/core.h>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/storage/record.hpp>
#include <support/cgroups.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>

#include "victim/plan.hpp"

namespace hutch::test {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

/// The value in the file of each session and checkpoint, or nothing if it has no file.
using Values = std::map<std::string, std::string>;

struct World {
  Values sessions{};
  Values checkpoints{};

  bool operator==(const World&) const = default;
};

std::ostream& operator<<(std::ostream& out, const World& world) {
  for (const Values* values : {&world.sessions, &world.checkpoints}) {
    for (const auto& [name, value] : *values) {
      out << name << "=" << value << " ";
    }
  }
  return out;
}

/// Deeds for the victim, and the world before the first and after each.
struct Plan {
  std::vector<std::string> deeds{};
  std::vector<World> worlds{};
};

class Planner {
 public:
  explicit Planner(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t bound) { return random_() % bound; }

  Plan plan(World world, std::size_t length) {
    Plan plan{.worlds = {world}};
    while (plan.deeds.size() < length) {
      plan.deeds.push_back(choose(world));
      plan.worlds.push_back(world);
    }
    return plan;
  }

 private:
  /// Picks a deed that is possible, and applies it to `world`.
  std::string choose(World& world) {
    const std::string session(1, "ab"[below(2)]);
    std::string number = std::to_string(++count_);
    auto deed = static_cast<Deed>("cwwwpssrdd"[below(10)]);
    if (!world.sessions.contains(session)) {
      deed = Deed::create;
    }
    std::string& value = world.sessions[session];
    if (deed == Deed::restore && world.checkpoints.empty()) {
      deed = Deed::snapshot;
    }
    if (deed == Deed::write) {
      value = number;
    } else if (deed == Deed::snapshot && world.checkpoints.size() > 1) {
      deed = Deed::forget;
      number = world.checkpoints.extract(world.checkpoints.begin()).key();
    } else if (deed == Deed::snapshot) {
      world.checkpoints[number] = value;
    } else if (deed == Deed::restore) {
      std::tie(number, value) = *world.checkpoints.begin();
    } else if (deed == Deed::destroy) {
      world.sessions.erase(session);
    }
    return static_cast<char>(deed) + session + number;
  }

  std::mt19937 random_;
  unsigned count_ = 0;
};

class Victim {
 public:
  explicit Victim(std::vector<std::string> arguments) {
    std::array<int, 2> ends{};
    REQUIRE(::pipe2(ends.data(), O_CLOEXEC) == 0);
    dots_.reset(ends[0]);
    const Fd output{ends[1]};
    arguments.insert(arguments.begin(), HUTCH_CRASH_VICTIM);
    std::vector<char*> argv(arguments.size() + 1);
    std::transform(arguments.begin(), arguments.end(), argv.begin(),
                   [](auto& text) { return text.data(); });
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
    const int error = ::posix_spawn(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    REQUIRE(error == 0);
  }

  /// Waits for that many deeds in all, or for the victim's end. Returns how many are done.
  std::size_t await(std::size_t deeds) {
    char dot = 0;
    while (done_ < deeds && ::read(dots_.get(), &dot, 1) == 1) {
      ++done_;
    }
    return done_;
  }

  /// Kills it, and waits until nothing that it started is left. Returns how many deeds are done.
  std::size_t kill() {
    ::kill(pid_, SIGKILL);
    int status = 0;
    REQUIRE(::waitpid(pid_, &status, 0) == pid_);
    REQUIRE(WIFSIGNALED(status));
    REQUIRE(WTERMSIG(status) == SIGKILL);
    REQUIRE(eventually([] {
      pid_t reaped = 0;
      while ((reaped = ::waitpid(-1, nullptr, WNOHANG | __WALL)) > 0) {
      }
      return reaped < 0;
    }));
    return await(SIZE_MAX);
  }

 private:
  pid_t pid_ = 0;
  Fd dots_;
  std::size_t done_ = 0;
};

/// Orphans become this process's children, so that having no child means that nothing is left.
struct Crashes {
  TemporaryDirectory state;

  Crashes() { REQUIRE(::prctl(PR_SET_CHILD_SUBREAPER, 1) == 0); }
  ~Crashes() { ::prctl(PR_SET_CHILD_SUBREAPER, 0); }

  static bool has_cgroups() {
    ask_for_cgroups();
    const Runtime runtime{crash_options({}, true)};
    return !lacks_cgroups(must(runtime.sandbox("probe")).start());
  }

  static std::string cgroups_of(const std::string& identity) {
    return host_shell("/sys/fs/cgroup",
                      "find . -type d -name '*" + identity + "*' 2> /dev/null || :");
  }

  std::string identity() const {
    return must(storage::Record::decode(state.read("hutch.state"), {.kind = "state"}, "It"))
        .text("identity");
  }

  /// The value in a sandbox's file, which must be whole and the only one.
  static std::string value_in(const Sandbox& box) {
    const auto files = must(box.files().list("."));
    if (files.empty()) {
      return "";
    }
    CAPTURE(files.front().path, files.back().path);
    REQUIRE(files.size() == 1);
    const std::string content = must(box.files().read("file"));
    std::string value = content.substr(0, content.find('\n'));
    REQUIRE((content == content_for(value)));
    return value;
  }

  /// Reopens the state. Only checkpoints that `known` lacks are looked into, to save time.
  World observe(const World& known) const {
    const Runtime runtime{crash_options(state.path(), false)};
    World world;
    for (const SandboxInfo& info : must(runtime.list())) {
      REQUIRE((info.status == Status::stopped || info.status == Status::pending));
      world.sessions[info.session] = value_in(must(runtime.sandbox(info.session)));
    }
    for (const CheckpointInfo& info : must(runtime.checkpoints().list())) {
      if (const auto seen = known.checkpoints.find(info.name); seen != known.checkpoints.end()) {
        world.checkpoints.insert(*seen);
        continue;
      }
      const Sandbox seeded = must(runtime.sandbox("seeded", {.checkpoint = info.name}));
      world.checkpoints[info.name] = value_in(seeded);
      must(seeded.destroy());
    }
    // A destroy that the kill cut short is finished in the background.
    eventually([&] { return count_in("local") <= world.sessions.size(); });
    return world;
  }

  std::size_t count_in(const char* folder) const {
    std::error_code missing;
    return static_cast<std::size_t>(
        std::distance(fs::directory_iterator{state / folder, missing}, {}));
  }

  void check_nothing_is_left(const World& world) const {
    REQUIRE(eventually([&] { return count_in("scratch") == 0; }));
    REQUIRE(count_in("local") == world.sessions.size());
    REQUIRE(count_in("checkpoints") == world.checkpoints.size());
    REQUIRE(cgroups_of(identity()).empty());
    REQUIRE(state.read("/proc/self/mountinfo").find(state.path()) == std::string::npos);
  }
};

TEST_CASE_METHOD(Crashes, "SIGKILL at any moment loses nothing acknowledged and leaves nothing") {
  const std::string limits = has_cgroups() ? "limited" : "plain";
  Planner planner{20240229};
  World world;
  // How long each kind of deed last took on this machine, so that the kill lands within it.
  std::map<char, Clock::duration> took;
  int interrupted = 0;
  for (int round = 0; round < 200; ++round) {
    const Plan plan = planner.plan(world, 1 + planner.below(3));
    const std::size_t percent = planner.below(100);
    std::vector<std::string> arguments{state.path(), limits};
    arguments.insert(arguments.end(), plan.deeds.begin(), plan.deeds.end());
    Victim victim{arguments};
    for (std::size_t deed = 0; deed + 1 < plan.deeds.size(); ++deed) {
      const auto begun = Clock::now();
      victim.await(deed + 1);
      took[plan.deeds[deed][0]] = Clock::now() - begun;
    }
    std::this_thread::sleep_for(took[plan.deeds.back()[0]] * percent / 100);
    const std::size_t done = victim.kill();
    interrupted += done < plan.deeds.size() ? 1 : 0;

    world = observe(world);
    const World& before = plan.worlds.at(done);
    const World& after = plan.worlds.at(std::min(done + 1, plan.deeds.size()));
    CAPTURE(round, plan.deeds, done, before, after, world);
    REQUIRE((world == before || world == after));
    check_nothing_is_left(world);
  }
  CHECK(interrupted > 0);
}

TEST_CASE_METHOD(Crashes, "the next temporary runtime removes a killed one's files and cgroups") {
  const bool limited = has_cgroups();
  const fs::path usual = fs::temp_directory_path();
  ::setenv("TMPDIR", state.path().c_str(), 1);
  Victim victim{{"", limited ? "limited" : "plain", "ca1", "wa2", "pa3"}};
  victim.await(3);
  const std::string identity = host_shell(state.path(), "cd */hutch-tmp-*; printf %s ${PWD##*-}");
  must(Runtime{}.health());
  CHECK(host_shell(state.path(), "find . -name file | wc -l") == "1\n");
  victim.kill();
  CHECK(cgroups_of(identity).empty() == !limited);
  must(Runtime{}.health());
  ::setenv("TMPDIR", usual.c_str(), 1);
  CHECK(fs::is_empty(state.path()));
  CHECK(cgroups_of(identity).empty());
}

}  // namespace
}  // namespace hutch::test
