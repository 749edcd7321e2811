#include <harness/bench.hpp>
#include <harness/peer.hpp>

namespace hutch::bench {
namespace {

Result<void> unchanged_build(Report& report) {
  const Peer sdk{{HUTCH_INTEROP "/run", "builds", built_program("hutch-full")}};
  return report.compare({.measure = "An unchanged Template.build of ten steps",
                         .baseline = "Five Sandbox.create calls",
                         .time_at_most = 1},
                        sdk.sampler({"build"}), sdk.sampler({"create"}));
}

const Benchmark e2b_build_benchmark{"e2b-build", unchanged_build};

}  // namespace
}  // namespace hutch::bench
