// An evaluation harness. Each episode is a new sandbox from a template, a patch, a test run and a
// destroy. The template is made of BusyBox, which must be static: apt-get install busybox-static.
//
//     example_evaluation [EPISODES [CONCURRENCY]]

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <mutex>
#include <stdexcept>
#include <thread>

#include <fmt/core.h>

#include <hutch/embed/templates/templates.hpp>
#include <hutch/hutch.hpp>

namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

template <class T>
T need(hutch::Result<T> result) {
  if (!result) {
    throw std::runtime_error{result.error().message};
  }
  if constexpr (!std::is_void_v<T>) {
    return std::move(*result);
  }
}

/// A directory for all that the harness puts on disk.
struct Scratch {
  fs::path path = fs::temp_directory_path() / ("hutch-evaluation-" + hutch::make_uid());

  Scratch() { fs::create_directory(path); }
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  std::uint64_t kibibytes() const {
    std::uint64_t blocks = 0;
    std::error_code error;
    for (fs::recursive_directory_iterator
             entry{path, fs::directory_options::skip_permission_denied, error},
         end;
         !error && entry != end; entry.increment(error)) {
      struct stat status {};
      blocks += ::lstat(entry->path().c_str(), &status) == 0 ? status.st_blocks : 0;
    }
    // Something went while it was being counted.
    return error == std::errc::no_such_file_or_directory ? kibibytes() : blocks / 2;
  }
};

/// The task: `add` subtracts, and its test fails.
void import_task(const fs::path& source, const fs::path& templates) {
  fs::create_directories(source / "bin");
  fs::create_directories(source / "task");
  fs::copy_file("/bin/busybox", source / "bin/busybox");
  for (const auto* applet : {"sh", "patch"}) {
    fs::create_symlink("busybox", source / "bin" / applet);
  }
  std::ofstream{source / "task/add.sh"} << "add() { echo $(($1 - $2)); }\n";
  std::ofstream{source / "task/test.sh"}
      << ". ./add.sh; [ $(add 2 2) = 4 ] && [ $(add 2 3) = 5 ]\n";
  need(hutch::Templates{templates}.import_from(source, "task", {.working_directory = "/task"}));
}

/// Stands in for a model. One attempt in four is right.
std::string propose_patch(std::size_t episode) {
  constexpr std::array operators{'+', '*', '/', '%'};
  return fmt::format(
      "--- add.sh\n+++ add.sh\n@@ -1 +1 @@\n"
      "-add() {{ echo $(($1 - $2)); }}\n+add() {{ echo $(($1 {} $2)); }}\n",
      operators.at(episode % operators.size()));
}

/// Gives the result of the tests.
hutch::ExecResult run_episode(const hutch::Runtime& runtime, std::size_t episode) {
  const auto box = need(runtime.sandbox(fmt::format("episode-{}", episode)));
  const auto patched = need(box.exec({.argv = {"patch", "-p0"}, .input = propose_patch(episode)}));
  if (!patched.ok()) {
    throw std::runtime_error{"The patch does not apply: " + patched.err};
  }
  auto tested = need(box.exec({.argv = {"sh", "test.sh"}, .timeout = 1min}));
  need(box.destroy());
  return tested;
}

/// Adds up the results, and draws a progress bar if stderr is a terminal.
class Scoreboard {
 public:
  explicit Scoreboard(std::size_t episodes) : episodes_(episodes) {}

  void record(const hutch::ExecResult& tested) {
    const std::scoped_lock lock{mutex_};
    ++done_;
    passed_ += tested.ok() ? 1 : 0;
    cpu_time_ += tested.cpu_time;
    peak_memory_ = std::max(peak_memory_, tested.peak_memory);
    elapsed_ = Clock::now() - began_;
    if (on_terminal_ && (done_ % 16 == 0 || done_ == episodes_)) {
      const std::string bar(done_ * 40 / episodes_, '#');
      std::cerr << fmt::format("\r[{:<40}] {}/{}{}", bar, done_, episodes_,
                               done_ == episodes_ ? "\n" : "");
    }
  }

  void report() const {
    const auto episodes = static_cast<double>(done_);
    fmt::print("{} of {} episodes passed\n", passed_, done_);
    fmt::print("{:.1f} episodes per second\n", episodes / elapsed_.count());
    fmt::print("A test run took {:.2f} ms of processor time, and at most {} KiB of memory\n",
               cpu_time_.count() / episodes, peak_memory_ >> 10);
  }

 private:
  const std::size_t episodes_;
  const bool on_terminal_ = ::isatty(STDERR_FILENO) == 1;
  const Clock::time_point began_ = Clock::now();
  std::mutex mutex_;
  std::size_t done_ = 0;
  std::size_t passed_ = 0;
  std::uint64_t peak_memory_ = 0;
  std::chrono::duration<double, std::milli> cpu_time_{};
  std::chrono::duration<double> elapsed_{};
};

/// Runs the episodes from `first` up to `last`, no more than `concurrency` at once.
void run_round(const hutch::Runtime& runtime, std::size_t first, std::size_t last,
               std::size_t concurrency, Scoreboard& scores) {
  std::atomic next = first;
  std::vector<std::future<void>> workers(std::min(concurrency, last - first));
  for (auto& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (auto episode = next++; episode < last; episode = next++) {
        scores.record(run_episode(runtime, episode));
      }
    });
  }
  for (auto& worker : workers) {
    worker.get();
  }
}

/// Files may be removed a moment after their sandbox has gone.
bool falls_to(const Scratch& scratch, std::uint64_t kibibytes) {
  const auto deadline = Clock::now() + 30s;
  while (scratch.kibibytes() > kibibytes && Clock::now() < deadline) {
    std::this_thread::sleep_for(10ms);
  }
  return scratch.kibibytes() <= kibibytes;
}

void evaluate(std::size_t episodes, std::size_t concurrency) {
  const Scratch scratch;
  // A runtime without a state directory keeps its sandboxes' files there.
  ::setenv("TMPDIR", scratch.path.c_str(), 1);
  const auto templates = scratch.path / "templates";
  import_task(scratch.path / "source", templates);
  const hutch::Runtime runtime{{.sandbox = [&](const hutch::SessionContext& session) {
    return hutch::local_sandbox(
        {.id = session.id, .template_name = "task", .template_directory = templates});
  }}};

  constexpr std::size_t rounds = 5;
  Scoreboard scores{episodes};
  std::vector<std::uint64_t> disk;
  for (std::size_t round = 1; round <= rounds; ++round) {
    const auto first = (episodes * (round - 1) + rounds - 1) / rounds;
    run_round(runtime, first, (episodes * round + rounds - 1) / rounds, concurrency, scores);
    disk.push_back(scratch.kibibytes());
  }

  scores.report();
  fmt::print("KiB on disk after each fifth:");
  for (const auto size : disk) {
    fmt::print(" {}", size);
  }
  constexpr std::uint64_t slack = 64;
  if (!falls_to(scratch, disk.front() + slack)) {
    throw std::runtime_error{"\nThe disk grew"};
  }
  fmt::print("\nThe disk stayed flat\n");
}

std::size_t count_in(std::string_view text) {
  std::uint32_t count = 0;
  const auto* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count == 0) {
    throw std::runtime_error{"Usage: example_evaluation [EPISODES [CONCURRENCY]]"};
  }
  return count;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::size_t cores = std::max(1U, std::thread::hardware_concurrency());
    evaluate(argc > 1 ? count_in(argv[1]) : 5000, argc > 2 ? count_in(argv[2]) : 2 * cores);
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
