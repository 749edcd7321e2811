// What sandboxes must not do to the program that embeds them.

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include <contract/subject.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/host/host.hpp>
#include <hutch/providers/local/local.hpp>
#include <support/temporary_directory.hpp>

#include "host_view.hpp"

namespace hutch::test {
namespace {

// One command in a runtime of its own. It asserts nothing, as Catch2's streams may be closed.
Result<ExecResult> run_once(bool confined, Command command) {
  const Runtime runtime{{.sandbox = [confined](const SessionContext&) {
    return confined ? local_sandbox() : host_sandbox();
  }}};
  const auto box = runtime.sandbox("once");
  return box ? box->exec(std::move(command)) : Failure{box.error()};
}

// Its temporary state directory, unlike a durable one, costs no waits for the disk.
Runtime runtime_beneath(const std::filesystem::path& directory) {
  const auto previous = std::filesystem::temp_directory_path();
  ::setenv("TMPDIR", directory.c_str(), 1);
  Runtime runtime{{.sandbox = subject().provider}};
  ::setenv("TMPDIR", previous.c_str(), 1);
  return runtime;
}

std::size_t resident_mebibytes() {
  return std::stoul(status_of(::getpid(), "VmRSS")) >> 10;
}

std::ptrdiff_t count_mounts() {
  std::ifstream table{"/proc/self/mountinfo"};
  return std::count(std::istreambuf_iterator<char>{table}, {}, '\n');
}

/// It enters nothing in a scratch folder, where trees are deleted in the background.
std::ptrdiff_t count_directories(const std::filesystem::path& tree) {
  std::ptrdiff_t count = 0;
  for (std::filesystem::recursive_directory_iterator entry{tree}, end; entry != end; ++entry) {
    count += !entry->is_symlink() && entry->is_directory() ? 1 : 0;
    if (entry->path().parent_path().filename() == "scratch") {
      entry.disable_recursion_pending();
    }
  }
  return count;
}

TEST_CASE("sandboxes work with SIGCHLD ignored, and commands do not inherit that") {
  const bool confined = GENERATE(true, false);
  const auto previous = std::signal(SIGCHLD, SIG_IGN);
  const auto run = run_once(confined, {.argv = {"grep", "SigIgn", "/proc/self/status"}});
  CHECK(std::signal(SIGCHLD, previous) == SIG_IGN);
  CHECK(must(run).out == "SigIgn:\t0000000000000000\n");
  CHECK(descendants().empty());
}

TEST_CASE("the host's children, dumpable flag and descriptors are left alone") {
  const bool confined = GENERATE(true, false);
  pid_t child = 0;
  std::array<char*, 2> arguments{const_cast<char*>("false"), nullptr};
  REQUIRE(::posix_spawnp(&child, "false", nullptr, nullptr, arguments.data(), environ) == 0);
  const Fd inheritable{::open("/dev/null", O_RDONLY)};
  const int dumpable = ::prctl(PR_GET_DUMPABLE);

  CHECK(must(run_once(confined, {.argv = {"ls", "/proc/self/fd"}})).out == "0\n1\n2\n3\n");
  CHECK(::prctl(PR_GET_DUMPABLE) == dumpable);
  int status = 0;
  CHECK(::waitpid(child, &status, 0) == child);
  CHECK(WEXITSTATUS(status) == 1);
  CHECK(descendants().empty());
}

TEST_CASE("sandboxes work when the host has closed its standard streams") {
  const bool confined = GENERATE(true, false);
  std::array<Fd, 3> saved;
  for (int stream = 0; stream < 3; ++stream) {
    saved[stream].reset(::fcntl(stream, F_DUPFD_CLOEXEC, 3));
    ::close(stream);
  }
  const auto run = run_once(confined, {.shell = "cat; echo err >&2", .input = "in"});
  for (int stream = 0; stream < 3; ++stream) {
    ::dup2(saved[stream].get(), stream);
  }
  CHECK(must(run).out == "in");
  CHECK(must(run).err == "err\n");
}

TEST_CASE("the host's umask does not reach a sandbox") {
  const mode_t previous = ::umask(077);
  const auto run = run_once(true, {.shell = "umask; id -un; echo 1 | awk '{ print }'"});
  ::umask(previous);
  CHECK(must(run).out == "0022\nuser\n1\n");
}

TEST_CASE("the end of a runtime ends even the unconfined background processes") {
  const auto run = must(run_once(false, {.shell = "setsid sleep 100 & echo $!"}));
  CHECK(status_of(std::stoi(run.out), "Name").empty());
}

TEST_CASE_METHOD(Contract, "a result has the command's processor time and peak memory") {
  const auto heavy = must(box.exec({.shell = "dd if=/dev/zero of=/dev/null bs=64M count=2"}));
  CHECK(heavy.peak_memory >= 64 << 20);
  CHECK(heavy.cpu_time.count() > 0);
  CHECK(must(box.exec({.argv = {"true"}})).peak_memory < 16 << 20);
}

TEST_CASE_METHOD(Contract, "use counts commands' processes by any name, and none of the guest's") {
  output_of("cp /bin/sleep hutch-guest");
  const auto watch = must(box.files().watch("."));
  CHECK(must(box.info()).usage.pids == 0U);
  CHECK(must(box.info()).usage.memory == 0U);
  must(box.spawn({.argv = {"./hutch-guest", "100"}}));
  CHECK(must(box.info()).usage.pids == 1U);
}

TEST_CASE_METHOD(Contract, "a gibibyte of output leaves memory flat", "[leaks]") {
#ifdef __SANITIZE_ADDRESS__
  constexpr std::size_t allowance = 512;  // AddressSanitizer holds freed memory back.
#else
  constexpr std::size_t allowance = 32;
#endif
  must(box.start());
  const auto before = resident_mebibytes();
  std::size_t peak = 0;
  std::uint64_t total = 0;
  const auto count = [&](std::string_view bytes) {
    if (total >> 24 != (total + bytes.size()) >> 24) {
      peak = std::max(peak, resident_mebibytes());
    }
    total += bytes.size();
  };
  must(box.exec({.shell = "dd if=/dev/zero bs=1M count=1024", .timeout = Duration::zero()},
                {.on_stdout = count}));
  CHECK(total == 1 << 30);
  CHECK(peak < before + allowance);
}

TEST_CASE("10,000 commands and 1,000 sandboxes leave nothing behind", "[leaks]") {
  const TemporaryDirectory state;
  const auto runtime = runtime_beneath(state.path());
  const auto idle_threads = count_entries("/proc/self/task");
  const auto cycle = [&](int commands) {
    const auto box = must(runtime.sandbox("cycle"));
    for (int count = 0; count < commands; ++count) {
      const Command command{
          .argv = {"/bin/true"},
          .open_stdin = count % 10 == 1,
          .terminal = count % 100 == 2 ? std::optional{TerminalSize{}} : std::nullopt};
      REQUIRE(must(box.exec(command)).ok());
    }
    const auto descriptors = count_entries("/proc/self/fd");
    must(box.destroy());
    return descriptors;
  };
  // From its fourth sandbox on, the runtime keeps as many spares as it ever will.
  const auto has_only_spares = [] {
    return descendants("hutch-reaper").size() == 3 && descendants().size() == 7;
  };
  for (int count = 0; count < 4; ++count) {
    cycle(1);
  }
  REQUIRE(eventually(has_only_spares));
  const auto descriptors = count_entries("/proc/self/fd");
  const auto mounts = count_mounts();
  const auto directories = count_directories(state.path());
  REQUIRE(directories > 0);

  // The last command's pipes may be closed a moment after its result.
  CHECK(cycle(10'000) <= descriptors + 16);
  for (int count = 0; count < 1'000; ++count) {
    cycle(1);
  }
  REQUIRE(eventually(has_only_spares));
  CHECK(count_mounts() == mounts);
  CHECK(eventually([&] { return count_directories(state.path()) <= directories; }));
  CHECK(eventually([&] { return count_entries("/proc/self/fd") <= descriptors; }));
  CHECK(eventually([&] { return count_entries("/proc/self/task") <= idle_threads; }));
}

}  // namespace
}  // namespace hutch::test
