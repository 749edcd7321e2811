#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <hutch/messages/command.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::bench {

using Seconds = std::chrono::duration<double>;

/// Does the work once and says how long it took, leaving out its own set-up and clean-up.
using Sampler = std::function<Result<Seconds>()>;

class Stopwatch {
 public:
  Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// A sampler that times all of `work`.
Sampler timed(std::function<Result<void>()> work);

/// Fails unless the command ran and exited 0, so that no failure is ever timed as a success.
Result<void> succeeded(const Result<ExecResult>& result);

/// A row that sets Hutch beside a baseline. Give it one of the two targets.
struct Comparison {
  std::string measure{};
  std::string baseline{};
  /// Hutch's median time over the baseline's.
  std::optional<double> time_at_most{};
  /// The baseline's median time over Hutch's.
  std::optional<double> rate_at_least{};
  /// A further target: Hutch's p99 over the baseline's.
  std::optional<double> p99_at_most{};
  /// Samples of each. A tenth as many come first, to warm up.
  std::size_t rounds = 100;
  /// What one sample moves, to show throughput in place of time.
  std::uint64_t bytes = 0;
};

/// A row with one number, such as memory per sandbox.
struct Figure {
  std::string measure{};
  double value = 0;
  std::string unit{};
  std::optional<double> at_most{};
};

/// Takes a benchmark's rows and prints them.
class Report {
 public:
  Report(std::string benchmark, bool quick, bool json);

  /// A count or a size: `full`, or a tenth of it in quick mode. `Comparison::rounds` needs none.
  std::size_t scaled(std::size_t full) const;

  /// Samples the two in turn, so that both meet the same machine.
  Result<void> compare(const Comparison& comparison, const Sampler& hutch, const Sampler& baseline);

  /// For two states of the machine that cannot take turns.
  void add(const Comparison& comparison, std::vector<Seconds> hutch, std::vector<Seconds> baseline);

  void add(const Figure& figure);

  bool missed_a_target() const { return missed_; }

 private:
  std::string benchmark_;
  bool quick_;
  bool json_;
  bool missed_ = false;
};

/// Adds a benchmark to its program. Each runs in a process of its own.
///
///     const Benchmark exec{"exec", [](Report& report) -> Result<void> { ... }};
struct Benchmark {
  Benchmark(const char* name, Result<void> (*run)(Report&));
};

}  // namespace hutch::bench
