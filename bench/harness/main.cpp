#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

#include <harness/bench.hpp>

namespace hutch::bench {
namespace {

constexpr std::string_view usage =
    "Usage: scripts/bench [--chart] [--quick] [--json] [--check] [--list] [NAME...]\n"
    "  --chart  as the first argument: write build/bench.jsonl, and docs/chart.svg from it\n"
    "  NAME     run the benchmarks whose names contain it\n"
    "  --quick  a tenth of the rounds and sizes\n"
    "  --json   one JSON object a line\n"
    "  --check  exit 1 if a target is missed, too\n"
    "  --list   print the names only\n";

struct Entry {
  std::string name{};
  Result<void> (*run)(Report&) = nullptr;
};

struct Options {
  bool quick = false;
  bool json = false;
  bool check = false;
  bool list = false;
  std::vector<std::string_view> names{};

  bool selects(std::string_view name) const {
    return names.empty() || std::any_of(names.begin(), names.end(), [&](std::string_view part) {
             return name.find(part) != std::string_view::npos;
           });
  }
};

std::vector<Entry>& registry() {
  static std::vector<Entry> entries;
  return entries;
}

std::optional<Options> parse(const std::vector<std::string_view>& words) {
  Options options;
  for (const auto word : words) {
    if (word == "--quick") {
      options.quick = true;
    } else if (word == "--json") {
      options.json = true;
    } else if (word == "--check") {
      options.check = true;
    } else if (word == "--list") {
      options.list = true;
    } else if (word.starts_with('-')) {
      return std::nullopt;
    } else {
      options.names.push_back(word);
    }
  }
  return options;
}

void raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

bool run_here(const Entry& entry, const Options& options) {
  Report report{entry.name, options.quick, options.json};
  const auto outcome = guarded("The benchmark", [&] { return entry.run(report); });
  if (!outcome) {
    fmt::print(stderr, "{}: FAILED: {}\n\n", entry.name, outcome.error().message);
  }
  return outcome && !(options.check && report.missed_a_target());
}

/// A process of its own keeps one benchmark's heap and threads out of the next one's figures.
bool run_apart(const Entry& entry, const Options& options) {
  const pid_t child = ::fork();
  if (child == 0) {
    std::exit(run_here(entry, options) ? 0 : 1);
  }
  int status = 0;
  if (child < 0 || ::waitpid(child, &status, 0) < 0 || WIFSIGNALED(status)) {
    fmt::print(stderr, "{}: FAILED: its process did not finish\n\n", entry.name);
    return false;
  }
  return status == 0;
}

int run_all(const Options& options) {
  raise_descriptor_limit();
  bool all_passed = true;
  for (const Entry& entry : registry()) {
    if (!options.selects(entry.name)) {
      continue;
    }
    if (options.list) {
      fmt::print("{}\n", entry.name);
    } else if (!run_apart(entry, options)) {
      all_passed = false;
    }
  }
  return all_passed ? 0 : 1;
}

}  // namespace

Benchmark::Benchmark(const char* name, Result<void> (*run)(Report&)) {
  registry().push_back({.name = name, .run = run});
}

}  // namespace hutch::bench

int main(int argc, char** argv) {
  const std::vector<std::string_view> words{argv + 1, argv + argc};
  if (words.size() == 1 && words[0] == "--help") {
    fmt::print("{}", hutch::bench::usage);
    return 0;
  }
  const auto options = hutch::bench::parse(words);
  if (!options) {
    fmt::print(stderr, "{}", hutch::bench::usage);
    return 2;
  }
  return hutch::bench::run_all(*options);
}
