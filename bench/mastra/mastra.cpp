#include <harness/bench.hpp>
#include <harness/local.hpp>
#include <harness/peer.hpp>

namespace hutch::bench {
namespace {

Result<void> compare_with_mastra(Report& report, const std::string& isolation, std::string baseline,
                                 double target) {
  const std::string text = "/bin/true";
  const Peer mastra{{HUTCH_INTEROP "/run", "mastra", isolation}};
  const auto runtime = local_runtime();
  HUTCH_LET(box, runtime.sandbox("bench"));
  return report.compare({.measure = "/bin/true as shell text",
                         .baseline = std::move(baseline),
                         .rate_at_least = target,
                         .rounds = 300},
                        timed([&] { return succeeded(box.exec({.shell = text})); }),
                        mastra.sampler({text}));
}

Result<void> beside_mastra(Report& report) {
  HUTCH_TRY(compare_with_mastra(report, "bwrap", "Mastra with bubblewrap", 5));
  return compare_with_mastra(report, "none", "Mastra unconfined", 1.5);
}

const Benchmark mastra_benchmark{"mastra", beside_mastra};

}  // namespace
}  // namespace hutch::bench
