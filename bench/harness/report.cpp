#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include <harness/bench.hpp>
#include <hutch/frontends/json/write.hpp>

namespace hutch::bench {
namespace {

struct Summary {
  double median = 0;
  double p99 = 0;
};

Summary summarize(std::vector<Seconds> samples) {
  std::sort(samples.begin(), samples.end());
  const auto count = samples.size();
  const auto p99_rank = static_cast<std::size_t>(std::ceil(0.99 * static_cast<double>(count)));
  return {.median = (samples[(count - 1) / 2] + samples[count / 2]).count() / 2,
          .p99 = samples[p99_rank - 1].count()};
}

std::string describe(double seconds, std::uint64_t bytes) {
  if (bytes > 0) {
    return fmt::format("{:.0f} MiB/s", static_cast<double>(bytes) / (1 << 20) / seconds);
  }
  return seconds < 1e-3 ? fmt::format("{:.1f} us", seconds * 1e6)
                        : fmt::format("{:.2f} ms", seconds * 1e3);
}

std::string describe(std::string_view who, const Summary& summary, std::uint64_t bytes) {
  return fmt::format("  {:<34} median {:>11}   p99 {:>11}\n", who, describe(summary.median, bytes),
                     describe(summary.p99, bytes));
}

Json in_json(const Summary& summary) {
  return {{"median_ms", summary.median * 1e3}, {"p99_ms", summary.p99 * 1e3}};
}

std::string verdict(std::string_view relation, std::optional<double> target, bool met) {
  return target ? fmt::format("   target {} {}: {}", relation, *target, met ? "met" : "MISSED")
                : "";
}

void show(const std::string& text) {
  fmt::print("{}\n", text);
  std::fflush(stdout);
}

}  // namespace

Sampler timed(std::function<Result<void>()> work) {
  return [work = std::move(work)]() -> Result<Seconds> {
    const Stopwatch watch;
    HUTCH_TRY(work());
    return watch.elapsed();
  };
}

Result<void> succeeded(const Result<ExecResult>& result) {
  if (!result) {
    return Failure{result.error()};
  }
  if (!result->ok()) {
    return fail(Errc::internal, "A command exited {}: {}", result->exit_code, result->err);
  }
  return {};
}

Report::Report(std::string benchmark, bool quick, bool json)
    : benchmark_(std::move(benchmark)), quick_(quick), json_(json) {}

std::size_t Report::scaled(std::size_t full) const {
  return quick_ ? std::max<std::size_t>(full / 10, 1) : full;
}

Result<void> Report::compare(const Comparison& comparison, const Sampler& hutch,
                             const Sampler& baseline) {
  const auto rounds = std::max<std::size_t>(scaled(comparison.rounds), 3);
  const auto warm_up = std::max<std::size_t>(rounds / 10, 1);
  std::vector<Seconds> hutch_samples;
  std::vector<Seconds> baseline_samples;
  for (std::size_t round = 0; round < warm_up + rounds; ++round) {
    // Whichever goes second pays for the other's deferred work, so they take turns at that.
    for (const bool hutchs_turn : {round % 2 == 0, round % 2 != 0}) {
      HUTCH_LET(sample, hutchs_turn ? hutch() : baseline());
      if (round >= warm_up) {
        (hutchs_turn ? hutch_samples : baseline_samples).push_back(sample);
      }
    }
  }
  add(comparison, std::move(hutch_samples), std::move(baseline_samples));
  return {};
}

void Report::add(const Comparison& comparison, std::vector<Seconds> hutch,
                 std::vector<Seconds> baseline) {
  const auto rounds = hutch.size();
  const auto ours = summarize(std::move(hutch));
  const auto theirs = summarize(std::move(baseline));
  const bool as_rate = comparison.rate_at_least.has_value();
  const auto target = as_rate ? comparison.rate_at_least : comparison.time_at_most;
  const double ratio = as_rate ? theirs.median / ours.median : ours.median / theirs.median;
  const bool met = !target || (as_rate ? ratio >= *target : ratio <= *target);
  missed_ = missed_ || !met;

  if (json_) {
    Json row{{"benchmark", benchmark_},
             {"measure", comparison.measure},
             {"rounds", rounds},
             {"bytes", comparison.bytes},
             {"hutch", in_json(ours)},
             {"baseline", in_json(theirs)},
             {"met", met},
             {"target", target ? Json(*target) : Json()}};
    row["baseline"]["name"] = comparison.baseline;
    row[as_rate ? "rate_ratio" : "time_ratio"] = ratio;
    show(json_text(row));
  } else {
    show(fmt::format("{}: {}\n{}{}  {:.2f} times the {}{}\n", benchmark_, comparison.measure,
                     describe("Hutch", ours, comparison.bytes),
                     describe(comparison.baseline, theirs, comparison.bytes), ratio,
                     as_rate ? "rate" : "time", verdict(as_rate ? ">=" : "<=", target, met)));
  }
  if (comparison.p99_at_most) {
    add({.measure = comparison.measure + ", at p99",
         .value = ours.p99 / theirs.p99,
         .unit = "times the baseline's",
         .at_most = comparison.p99_at_most});
  }
}

void Report::add(const Figure& figure) {
  const bool met = !figure.at_most || figure.value <= *figure.at_most;
  missed_ = missed_ || !met;
  if (json_) {
    show(json_text(Json{{"benchmark", benchmark_},
                        {"measure", figure.measure},
                        {"value", figure.value},
                        {"unit", figure.unit},
                        {"target", figure.at_most ? Json(*figure.at_most) : Json()},
                        {"met", met}}));
  } else {
    show(fmt::format("{}: {}\n  {:.2f} {}{}\n", benchmark_, figure.measure, figure.value,
                     figure.unit, verdict("<=", figure.at_most, met)));
  }
}

}  // namespace hutch::bench
