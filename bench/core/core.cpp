#include <random>
#include <thread>

#include <harness/bench.hpp>
#include <harness/peer.hpp>
#include <harness/usage.hpp>
#include <hutch/hutch.hpp>

namespace hutch::bench {
namespace {

Runtime local_runtime() {
  return Runtime{
      {.sandbox = [](const SessionContext& session) { return local_sandbox({.id = session.id}); }}};
}

std::vector<std::string> bare_bubblewrap() {
  // clang-format off
  return {"bwrap", "--unshare-all", "--die-with-parent", "--new-session",
          "--ro-bind", "/usr", "/usr", "--symlink", "usr/bin", "/bin",
          "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64",
          "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "/bin/true"};
  // clang-format on
}

std::string session_name(std::size_t number) {
  return fmt::format("session-{}", number);
}

Result<void> run_true(const Sandbox& box) {
  return succeeded(box.exec({.argv = {"/bin/true"}}));
}

double per_item(std::uint64_t from, std::uint64_t to, std::size_t items, double unit) {
  return (static_cast<double>(to) - static_cast<double>(from)) / static_cast<double>(items) / unit;
}

Result<void> next_command(Report& report) {
  const Peer peer;
  const auto runtime = local_runtime();
  HUTCH_LET(box, runtime.sandbox("bench"));
  return report.compare({.measure = "/bin/true in a running sandbox",
                         .baseline = "posix_spawn and wait",
                         .time_at_most = 1.5,
                         .rounds = 3000},
                        timed([&] { return run_true(box); }), peer.sampler({"/bin/true"}));
}

Result<void> first_result(Report& report) {
  const Peer peer;
  const auto runtime = local_runtime();
  std::size_t sessions = 0;
  const auto sample = [&]() -> Result<Seconds> {
    const Stopwatch watch;
    HUTCH_LET(box, runtime.sandbox(session_name(++sessions)));
    HUTCH_TRY(run_true(box));
    const auto elapsed = watch.elapsed();
    HUTCH_TRY(box.destroy());
    return elapsed;
  };
  return report.compare({.measure = "first result from a new sandbox",
                         .baseline = "bare bubblewrap",
                         .time_at_most = 2,
                         .rounds = 300},
                        sample, peer.sampler(bare_bubblewrap()));
}

Result<void> whole_run(Report& report) {
  const Peer peer;
  return report.compare({.measure = "the whole of hutch run -- /bin/true",
                         .baseline = "bare bubblewrap",
                         .time_at_most = 8,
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
                         .rate_at_least = 0.5,
                         .rounds = 30,
                         .bytes = bytes},
                        timed(stream), peer.sampler(argv, PeerOutput::piped));
}

Result<void> use_sandboxes(const Runtime& runtime, std::size_t from, std::size_t to) {
  for (auto number = from; number < to; ++number) {
    HUTCH_LET(box, runtime.sandbox(session_name(number)));
    HUTCH_TRY(run_true(box));
  }
  return {};
}

Result<void> idle_sandboxes(Report& report) {
  constexpr std::size_t few = 20;
  constexpr Seconds watched{3};
  const auto count = report.scaled(2000);
  const auto runtime = local_runtime();
  HUTCH_LET(available_before, available_bytes());
  HUTCH_TRY(use_sandboxes(runtime, 0, few));
  HUTCH_LET(threads_with_few, thread_count());
  HUTCH_TRY(use_sandboxes(runtime, few, count));
  std::this_thread::sleep_for(std::chrono::seconds{1});
  const auto busy = cpu_time_during(watched);
  HUTCH_LET(available, available_bytes());
  HUTCH_LET(threads, thread_count());
  report.add({.measure = fmt::format("memory of {} idle running sandboxes", count),
              .value = per_item(available, available_before, count, 1 << 20),
              .unit = "MiB each",
              .at_most = 1.5});
  report.add({.measure = fmt::format("threads added since there were {}", few),
              .value = static_cast<double>(threads) - static_cast<double>(threads_with_few),
              .unit = "threads",
              .at_most = 0});
  report.add({.measure = "processor time of them all and the runtime",
              .value = 100 * busy / watched,
              .unit = "% of a core",
              .at_most = 0.1});
  return {};
}

Result<void> open_sessions(const Runtime& runtime, std::size_t count) {
  for (std::size_t number = 0; number < count; ++number) {
    HUTCH_TRY(runtime.sandbox(session_name(number)));
  }
  return {};
}

Sampler random_lookup(const Runtime& runtime, std::size_t count) {
  return [&runtime, count, random = std::minstd_rand{}]() mutable -> Result<Seconds> {
    auto name = session_name(random() % count);
    const Stopwatch watch;
    HUTCH_TRY(runtime.sandbox(std::move(name)));
    return watch.elapsed();
  };
}

Result<void> many_sessions(Report& report) {
  constexpr std::size_t few = 100;
  const auto count = report.scaled(100'000);
  const auto small = local_runtime();
  const auto large = local_runtime();
  HUTCH_TRY(open_sessions(small, few));
  HUTCH_LET(resident_before, resident_bytes());
  HUTCH_TRY(open_sessions(large, count));
  HUTCH_LET(resident, resident_bytes());
  report.add({.measure = fmt::format("memory of {} sessions, not started", count),
              .value = per_item(resident_before, resident, count, 1 << 10),
              .unit = "KiB each",
              .at_most = 8});
  return report.compare({.measure = fmt::format("looking one up among {}", count),
                         .baseline = fmt::format("among {}", few),
                         .time_at_most = 1.2,
                         .rounds = 20'000},
                        random_lookup(large, count), random_lookup(small, few));
}

const Benchmark benchmarks[]{
    {"exec", next_command},      {"start", first_result},  {"run", whole_run},
    {"output", streamed_output}, {"idle", idle_sandboxes}, {"sessions", many_sessions},
};

}  // namespace
}  // namespace hutch::bench
