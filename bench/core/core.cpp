// One sandbox: its commands, its start and its output.

#include <harness/bench.hpp>
#include <harness/local.hpp>
#include <harness/peer.hpp>

namespace hutch::bench {
namespace {

std::vector<std::string> bare_bubblewrap() {
  // clang-format off
  return {"bwrap", "--unshare-all", "--die-with-parent", "--new-session",
          "--ro-bind", "/usr", "/usr", "--symlink", "usr/bin", "/bin",
          "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64",
          "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "/bin/true"};
  // clang-format on
}

Result<void> next_command(Report& report) {
  const Peer peer;
  const auto runtime = local_runtime();
  HUTCH_LET(box, runtime.sandbox("bench"));
  return report.compare({.measure = "/bin/true in a running sandbox",
                         .baseline = "posix_spawn and wait",
                         .time_at_most = 1.25,
                         .p99_at_most = 2,
                         .rounds = 3000},
                        timed([&] { return run_true(box); }), peer.sampler({"/bin/true"}));
}

Result<void> first_result(Report& report) {
  const Peer peer;
  const auto runtime = local_runtime();
  return report.compare({.measure = "first result from a new sandbox",
                         .baseline = "bare bubblewrap",
                         .time_at_most = 1.5,
                         .rounds = 300},
                        first_result_sampler(runtime), peer.sampler(bare_bubblewrap()));
}

Result<void> whole_run(Report& report) {
  const Peer peer;
  return report.compare({.measure = "the whole of hutch run -- /bin/true",
                         .baseline = "bare bubblewrap",
                         .time_at_most = 5,
                         .rounds = 200},
                        peer.sampler({built_program("hutch"), "run", "--", "/bin/true"}),
                        peer.sampler(bare_bubblewrap()));
}

Result<void> streamed_output(Report& report) {
  constexpr std::uint64_t bytes = std::uint64_t{256} << 20;
  const std::vector<std::string> argv{"dd", "if=/dev/zero", "bs=256K", "count=1024", "status=none"};
  const Peer peer;
  const auto runtime = local_runtime();
  HUTCH_LET(box, runtime.sandbox("bench"));
  const auto stream = [&]() -> Result<void> {
    std::uint64_t received = 0;
    const auto count = [&](std::string_view chunk) { received += chunk.size(); };
    HUTCH_TRY(succeeded(box.exec({.argv = argv}, {.on_stdout = count})));
    if (received != bytes) {
      return fail(Errc::internal, "Received {} bytes of {}", received, bytes);
    }
    return {};
  };
  return report.compare({.measure = "streamed output",
                         .baseline = "a bare pipe",
                         .rate_at_least = 0.75,
                         .rounds = 30,
                         .bytes = bytes},
                        timed(stream), peer.sampler(argv, PeerOutput::piped));
}

const Benchmark benchmarks[]{
    {"exec", next_command},
    {"start", first_result},
    {"run", whole_run},
    {"output", streamed_output},
};

}  // namespace
}  // namespace hutch::bench
