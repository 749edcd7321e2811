// What a guest does by itself when its node's deadline passes.

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <thread>

#include <fmt/core.h>

#include <hutch/embed/runtime.hpp>
#include <hutch/providers/host/host.hpp>
#include <hutch/providers/local/local.hpp>
#include <hutch/providers/parts/fence.hpp>
#include <hutch/providers/services.hpp>
#include <support/checks.hpp>

#include "host_view.hpp"

namespace hutch::test {
namespace {

using namespace std::chrono_literals;

/// Hands the test its runtime's fence, and does nothing else.
class FenceFinder final : public Provider {
 public:
  explicit FenceFinder(Fence*& fence) : fence_(fence) {}

  ProviderInfo describe() const override { return {.name = "finder"}; }
  Result<bool> find(const Step& step) override {
    fence_ = &step.services.shared<Fence>();
    return false;
  }
  Result<Connection> connect(const Step& /*step*/) override { return {}; }
  Result<Connection> create(const Step& /*step*/) override { return {}; }
  Result<void> stop(const Step& /*step*/) override { return {}; }
  Result<void> destroy(const Step& /*step*/) override { return {}; }

 private:
  Fence*& fence_;
};

struct Fenced {
  Fenced() {
    must(open("finder").start());
    must(fence->raise());
    renew();
  }

  Sandbox open(const std::string& session) const { return must(runtime.sandbox(session)); }

  void renew() {
    fence->extend(boot_time() + lease);
    renewer = std::jthread{[this](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(10ms)) {
        fence->extend(boot_time() + lease);
      }
    }};
  }

  void lapse() {
    renewer = {};
    REQUIRE(eventually([&] { return fence->has_passed(); }));
  }

  static constexpr auto lease = 2s;
  Fence* fence = nullptr;
  Runtime runtime{{.sandbox = [this](const SessionContext& session) -> std::shared_ptr<Provider> {
    if (session.id == "finder") {
      return std::make_shared<FenceFinder>(fence);
    }
    return session.id == "host" ? host_sandbox() : local_sandbox();
  }}};
  std::jthread renewer;
};

constexpr const char* ticking = "while :; do echo >> ticks; sleep 0.01; done";

std::uint64_t ticks(const Sandbox& box) {
  return box.files().stat("ticks").value_or(FileInfo{}).size;
}

bool ticks_on(const Sandbox& box) {
  return eventually([&, before = ticks(box)] { return ticks(box) > before; });
}

// Says whether a whole second goes by in which none of them ticks.
bool stand_still(const std::vector<Sandbox>& boxes) {
  const auto total = [&] {
    std::uint64_t sum = 0;
    for (const auto& box : boxes) {
      sum += ticks(box);
    }
    return sum;
  };
  return !eventually([&, before = total()] { return total() != before; }, 1s);
}

bool is_traced(pid_t pid) {
  return status_of(pid, "State").starts_with('t');
}

TEST_CASE_METHOD(Fenced, "past the deadline nothing runs, starts or changes, until it moves on") {
  const std::vector boxes{open("local"), open("host")};
  std::vector<Stream> writers;
  for (const auto& box : boxes) {
    must(box.spawn({.shell = ticking}));
    REQUIRE(ticks_on(box));
    writers.push_back(must(box.files().open_write("late")));
    must(writers.back().write("text"));
  }
  lapse();
  CHECK(eventually([&] { return stand_still(boxes); }));
  for (auto& writer : writers) {
    CHECK(error_of(writer.finish()).code == Errc::node_unavailable);
  }
  for (const auto& box : boxes) {
    const auto files = box.files();
    for (const Error& error :
         {error_of(box.exec({.shell = "touch late"})), error_of(files.write("late", "")),
          error_of(files.make_directory("late")), error_of(files.move("ticks", "late")),
          error_of(files.remove("ticks"))}) {
      CHECK(error.code == Errc::node_unavailable);
    }
  }
  renew();
  for (const auto& box : boxes) {
    CHECK(ticks_on(box));
    CHECK(must(box.exec({.shell = "test ! -e late"})).exit_code == 0);
  }
}

TEST_CASE_METHOD(Fenced, "commands freeze while their node is stopped and its socket is full") {
  const auto box = open("local");
  must(box.spawn({.argv = {"tail", "-f", "/dev/null"}}));
  // The guest reports each subreaper that dies, and nobody will read that.
  for (int count = 0; count < 400; ++count) {
    must(box.spawn({.argv = {"sleep", "600"}}));
  }
  must(box.spawn({
      .shell = "trap 'go=1' USR1; echo > ticks; while [ -z $go ]; do sleep 0.05; done; "
               "for s in /proc/[0-9]*/stat; do read -r _ name _ parent _ < $s; "
               "[ $name = '(sleep)' ] && kill -9 $parent; done",
  }));
  REQUIRE(eventually([] { return descendants("tail").size() == 1; }));
  REQUIRE(eventually([&] { return ticks(box) > 0; }));
  const auto script = fmt::format(
      "kill -STOP {0}; kill -USR1 {2}; n=0; until grep -q 'tracing stop' /proc/{1}/status || [ $n "
      "= 600 ]; do "
      "sleep 0.1; n=$((n + 1)); done; kill -CONT {0}; [ $n != 600 ]",
      ::getpid(), descendants("tail").at(0), descendants("sh").at(0));
  std::array arguments{"sh", "-c", script.c_str(), static_cast<const char*>(nullptr)};
  pid_t observer = 0;
  REQUIRE(::posix_spawnp(&observer, "sh", nullptr, nullptr, const_cast<char**>(arguments.data()),
                         environ) == 0);
  int status = -1;
  CHECK(retry_interrupted([&] { return ::waitpid(observer, &status, 0); }) == observer);
  CHECK(status == 0);
}

TEST_CASE_METHOD(Fenced, "no command gets away from the freeze") {
  const std::string prelude = R"(
import ctypes, os, signal, struct, threading, time
libc = ctypes.CDLL(None)
ticks = os.open('ticks', os.O_WRONLY | os.O_CREAT | os.O_APPEND)
def tick_with(action):
    while True:
        os.write(ticks, b'.')
        action()
        time.sleep(0.005)
def wake_by_timer():
    timer = ctypes.c_void_p()
    assert libc.timer_create(1, struct.pack('Pii48x', 0, signal.SIGCONT, 0), ctypes.byref(timer)) == 0
    assert libc.timer_settime(timer, 0, struct.pack('4l', 0, 10**7, 0, 10**7), None) == 0
def hop():
    if os.fork(): os._exit(0)
    os.setsid()
)";
  const std::array attempts{
      "os.fork(); os.fork(); tick_with(lambda: os.kill(0, signal.SIGCONT))",
      "wake_by_timer(); tick_with(int)",
      // The parent waits in the kernel for a child that never gets to its exec.
      "os.mkfifo('p'); os.fork() or tick_with(int); "
      "os.posix_spawn('x', ['x'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'p', 0, 0)])",
      "assert libc.prctl(4, 0) == 0; wake_by_timer(); tick_with(int)",  // Not dumpable.
      "assert libc.ptrace(0, 0, 0, 0) == 0; tick_with(int)",            // Traced already.
      "time.sleep = lambda _: 0; tick_with(hop)",
      "tick_with(lambda: os.kill(os.getppid(), signal.SIGSTOP))",
      "threading.Thread(target=tick_with, args=[int]).start(); libc.pthread_exit(0)"};
  std::vector<Sandbox> boxes;
  for (const char* attempt : attempts) {
    CAPTURE(attempt);
    boxes.push_back(open(attempt));
    must(boxes.back().spawn({.argv = {"python3", "-c", prelude + attempt}}));
    REQUIRE(ticks_on(boxes.back()));
  }
  for (const auto& box : boxes) {
    REQUIRE(ticks_on(box));
  }
  lapse();
  CHECK(eventually([&] { return stand_still(boxes); }));
  renew();
  // These could be held, and so were not killed.
  CHECK(std::all_of(boxes.begin(), boxes.begin() + 3, ticks_on));
  for (const auto& box : boxes) {
    CHECK(eventually(
        [&] { return box.exec({.shell = "echo ok"}).value_or(ExecResult{}).out == "ok\n"; }));
  }
}

TEST_CASE_METHOD(Fenced, "neither a command nor a guest can write the deadline") {
  const auto run = must(open("local").exec(
      {.shell = "grep -s fence /proc/*/maps; ls -l /proc/*/fd | grep fence; : > /proc/1/mem"}));
  CHECK(run.out.empty());
  CHECK_THAT(run.err, Catch::Contains("/proc/1/mem: Permission denied"));

  const int page = fence->descriptor();
  CHECK(::pwrite(page, "x", 1, 0) == -1);
  CHECK(::ftruncate(page, 0) == -1);
  CHECK(::mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, page, 0) == MAP_FAILED);
  void* mapped = ::mmap(nullptr, 1, PROT_READ, MAP_SHARED, page, 0);
  REQUIRE(mapped != MAP_FAILED);
  CHECK(::mprotect(mapped, 1, PROT_WRITE) == -1);
  ::munmap(mapped, 1);
}

TEST_CASE_METHOD(Fenced, "a pause outlasts a freeze, and a freeze outlasts a resume") {
  const auto early = open("paused before");
  const auto late = open("paused during");
  const auto resumed = open("resumed during");
  for (const auto& box : {early, late, resumed}) {
    must(box.spawn({.argv = {"md5sum", "/dev/zero"}}));
  }
  REQUIRE(eventually([] { return descendants("md5sum").size() == 3; }));
  // A paused process's state depends on the cgroup version, but one that spins is always running.
  const auto spinners = descendants("md5sum");
  const auto running = [&] {
    return std::ranges::count_if(spinners,
                                 [](pid_t pid) { return status_of(pid, "State").at(0) == 'R'; });
  };
  must(early.pause());
  must(resumed.pause());
  lapse();
  REQUIRE(eventually([&] {
    return std::ranges::all_of(spinners,
                               [](pid_t pid) { return status_of(pid, "TracerPid") != "0"; });
  }));
  must(late.pause());
  must(resumed.start());
  CHECK(eventually([&] { return running() == 0; }));

  renew();
  REQUIRE(eventually([&] { return running() == 1; }));
  // A paused one may run in the kernel for a moment, as its tracer lets go.
  const auto used = [](const Sandbox& box) { return must(box.info()).usage.cpu_time.value(); };
  const auto paused_before = used(early) + used(late);
  REQUIRE(eventually([&, before = used(resumed)] { return used(resumed) > before + 300ms; }));
  CHECK(used(early) + used(late) < paused_before + 50ms);
  must(early.start());
  must(late.start());
  CHECK(eventually([&] { return running() == 3; }));
}

TEST_CASE_METHOD(Fenced, "frozen commands can be killed, and their sandbox stopped") {
  const std::vector boxes{open("local"), open("host")};
  std::vector<Process> processes;
  for (const auto& box : boxes) {
    processes.push_back(must(box.spawn({.argv = {"sleep", "600"}})));
    must(box.spawn({.argv = {"sleep", "600"}}));
  }
  lapse();
  REQUIRE(eventually([] { return std::ranges::count_if(descendants("sleep"), is_traced) == 4; }));
  for (const auto& process : processes) {
    CHECK(must(process.kill()));
  }
  CHECK(descendants("sleep").size() == 2);
  for (const auto& box : boxes) {
    must(box.stop());
  }
  CHECK(descendants() == descendants("hutch-launcher"));
}

}  // namespace
}  // namespace hutch::test
