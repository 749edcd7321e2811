#include <harness/bench.hpp>
#include <harness/local.hpp>
#include <hutch/hutch.hpp>
#include <hutch/providers/limits/delegation.hpp>

namespace hutch::bench {
namespace {

Sampler first_result(const Runtime& runtime, const Limits& limits) {
  return [&runtime, limits]() -> Result<Seconds> {
    const auto session = make_uid();
    const Stopwatch watch;
    HUTCH_LET(box, runtime.sandbox(session, {.limits = limits}));
    HUTCH_TRY(succeeded(box.exec({.argv = {"/bin/true"}})));
    const auto elapsed = watch.elapsed();
    HUTCH_TRY(box.destroy());
    return elapsed;
  };
}

Result<void> with_limits(Report& report) {
  const Limits limits{.memory = 256 << 20, .pids = 128, .cpus = 1, .disk = 1 << 30};
  HUTCH_TRY(enter_delegated_group(limits));
  const Runtime runtime{{.sandbox = [](const SessionContext& session) {
    return local_sandbox({.id = session.id, .limits = session.limits});
  }}};
  return report.compare({.measure = "first result with memory, pids, cpus and disk limits",
                         .baseline = "the same without",
                         .time_at_most = 1.5,
                         .rounds = 300},
                        first_result(runtime, limits), first_result(runtime, {}));
}

Result<std::vector<Seconds>> time_commands(const Sandbox& box, std::size_t rounds) {
  const auto sampler = timed([&] { return run_true(box); });
  std::vector<Seconds> times;
  while (times.size() < rounds) {
    HUTCH_LET(time, sampler());
    times.push_back(time);
  }
  return times;
}

Result<void> beside_spinners(Report& report) {
  HUTCH_TRY(enter_delegated_group({.cpus = 1}));
  const auto runtime = local_runtime();
  HUTCH_LET(box, runtime.sandbox("quiet"));
  HUTCH_LET(neighbour, runtime.sandbox("busy"));
  HUTCH_TRY(run_true(box));
  const auto rounds = report.scaled(500);
  HUTCH_LET(alone, time_commands(box, rounds));
  // The spinners end by themselves after two minutes.
  HUTCH_TRY(succeeded(neighbour.exec(
      {.shell = "for i in $(seq 64); do timeout 120 sh -c 'while :; do :; done' & done "
                ">/dev/null 2>&1"})));
  HUTCH_LET(beside, time_commands(box, rounds));
  report.add({.measure = "a command beside a neighbour's 64 spinners",
              .baseline = "the same alone",
              .time_at_most = 5},
             std::move(beside), std::move(alone));
  return neighbour.destroy();
}

const Benchmark benchmark{"limits", with_limits};
const Benchmark neighbour_benchmark{"neighbour", beside_spinners};

}  // namespace
}  // namespace hutch::bench
