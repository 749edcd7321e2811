#include <harness/bench.hpp>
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

const Benchmark benchmark{"limits", with_limits};

}  // namespace
}  // namespace hutch::bench
