// A harness for a folder of tasks, such as examples/tasks. It builds each task's Dockerfile, and
// checks that its test fails in a new sandbox and passes in one where its solution has run.
//
//     example_evaluation TASKS [--allow HOST]... [--repeat N]
//
// A task is a folder with a Dockerfile, solution.sh and test.sh. If it has start.sh and ready.sh,
// they become its template's start command and ready check. Only builds reach the allowed hosts.

#include <algorithm>
#include <atomic>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <iterator>
#include <span>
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

struct Settings {
  fs::path tasks{};
  hutch::HostRules allow{};
  /// How often each task is tried with its solution, and how often without.
  std::size_t repeat = 1;
};

struct Task {
  std::string template_name{};
  std::string solution{};
  std::string test{};
};

/// Empty if the file is not there.
std::string text_of(const fs::path& file) {
  std::ifstream stream{file};
  return {std::istreambuf_iterator<char>{stream}, {}};
}

/// A second call takes every step from the cache.
Task build_task(const fs::path& folder, const Settings& settings) {
  Task task{.template_name = "task-" + folder.filename().string(),
            .solution = text_of(folder / "solution.sh"),
            .test = text_of(folder / "test.sh")};
  if (task.solution.empty() || task.test.empty()) {
    throw std::runtime_error{"It needs solution.sh and test.sh"};
  }
  need(hutch::Templates{}.build(
      folder, task.template_name,
      {.start = {.command = text_of(folder / "start.sh"), .ready = text_of(folder / "ready.sh")},
       .allow = settings.allow}));
  return task;
}

/// Gives the result of the test. An agent would work in the sandbox where the solution runs here.
hutch::ExecResult run_episode(const hutch::Runtime& runtime, const Task& task, bool solves) {
  const auto box = need(runtime.sandbox(hutch::make_uid(), {.template_name = task.template_name}));
  if (solves) {
    const auto solved = need(box.exec({.shell = task.solution, .timeout = 10min}));
    if (!solved.ok()) {
      throw std::runtime_error{"Its solution failed: " + solved.err};
    }
  }
  auto tested = need(box.exec({.shell = task.test, .timeout = 10min}));
  need(box.destroy());
  return tested;
}

/// Runs a task's episodes, a few at once, and throws if one has the wrong outcome.
void check_task(const hutch::Runtime& runtime, const Task& task, std::size_t episodes) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (auto episode = next++; episode < episodes; episode = next++) {
      const bool solves = episode % 2 == 1;
      if (const auto tested = run_episode(runtime, task, solves); tested.ok() != solves) {
        throw std::runtime_error{solves ? "Its test fails with the solution: " + tested.err
                                        : "Its test passes without the solution"};
      }
    }
  };
  std::vector<std::future<void>> workers(std::max(2U, 2 * std::thread::hardware_concurrency()));
  for (auto& worker : workers) {
    worker = std::async(std::launch::async, work);
  }
  for (auto& worker : workers) {
    worker.get();
  }
}

bool evaluate(const Settings& settings) {
  std::vector<fs::path> folders;
  for (const auto& entry : fs::directory_iterator{settings.tasks}) {
    if (fs::exists(entry.path() / "Dockerfile")) {
      folders.push_back(entry.path());
    }
  }
  std::sort(folders.begin(), folders.end());
  const hutch::Runtime runtime{{.sandbox = [](const hutch::SessionContext& session) {
    return hutch::local_sandbox({.template_name = session.template_name});
  }}};

  std::size_t sound = 0;
  for (const fs::path& folder : folders) {
    const std::string name = folder.filename();
    try {
      const auto began = Clock::now();
      const Task task = build_task(folder, settings);
      const auto built = Clock::now();
      check_task(runtime, task, 2 * settings.repeat);
      const std::chrono::duration<double> building = built - began;
      const std::chrono::duration<double> running = Clock::now() - built;
      fmt::print("{}: built in {:.2f} s, {} episodes in {:.2f} s\n", name, building.count(),
                 2 * settings.repeat, running.count());
      ++sound;
    } catch (const std::exception& error) {
      fmt::print("{}: FAILED: {}\n", name, error.what());
    }
  }
  fmt::print("{} of {} tasks pass with their solution and fail without\n", sound, folders.size());
  return sound > 0 && sound == folders.size();
}

Settings settings_from(std::span<char*> words) {
  const std::string usage = "Usage: example_evaluation TASKS [--allow HOST]... [--repeat N]";
  if (words.size() % 2 != 1) {
    throw std::runtime_error{usage};
  }
  Settings settings{.tasks = words[0]};
  for (std::size_t index = 1; index < words.size(); index += 2) {
    const std::string_view flag = words[index];
    const std::string_view value = words[index + 1];
    const char* end = value.data() + value.size();
    if (flag == "--allow") {
      settings.allow.emplace_back(value);
    } else if (flag != "--repeat" ||
               std::from_chars(value.data(), end, settings.repeat).ptr != end ||
               settings.repeat == 0) {
      throw std::runtime_error{usage};
    }
  }
  return settings;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return evaluate(settings_from({argv + 1, argv + argc})) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
