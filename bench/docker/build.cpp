#include <unistd.h>

#include <engine/private_engine.hpp>

#include <harness/bench.hpp>
#include <harness/peer.hpp>
#include <hutch/embed/templates/templates.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/state_directory.hpp>

namespace hutch::bench {
namespace {

/// Fifteen RUN steps and five COPY steps.
std::string twenty_steps() {
  std::string dockerfile = "FROM debian\n";
  for (int step = 1; step <= 20; ++step) {
    dockerfile += step % 4 == 0 ? fmt::format("COPY file /copied/{}\n", step)
                                : fmt::format("RUN echo {0} > /step-{0}\n", step);
  }
  return dockerfile;
}

Result<void> build_beside_docker(Report& report) {
  if (::geteuid() != 0) {
    return fail(Errc::permission_denied, "The private Docker engine needs root");
  }
  const Peer peer;
  const test::PrivateEngine engine;
  HUTCH_LET(place, StateDirectory::open({}));
  const std::string context = place->path() / "context";
  HUTCH_TRY(storage::make_directory(context));
  HUTCH_TRY(storage::write_small_file(context + "/Dockerfile", twenty_steps(), false));
  HUTCH_TRY(storage::write_small_file(context + "/file", "content\n", false));

  using Words = std::vector<std::string>;
  const auto with = [](Words program, const Words& arguments) {
    program.insert(program.end(), arguments.begin(), arguments.end());
    return program;
  };
  const Words hutch{"env", "HUTCH_TEMPLATE_DIR=" + (place->path() / "templates").string(),
                    built_program("hutch"), "template"};
  const Words docker{"env", "DOCKER_HOST=" + engine.host(), engine.client()};
  const std::string debian = place->path() / "debian.tar";
  HUTCH_TRY(
      peer.run({"sh", "-c", R"sh(ln -s "$("$0")/root.tar" "$1")sh", HUTCH_MAKE_DEBIAN, debian}));
  HUTCH_TRY(peer.run(with(hutch, {"import", "debian", debian})));
  HUTCH_TRY(peer.run(with(docker, {"import", debian, "debian"})));

  const Words ours = with(hutch, {"build", "built", "--quiet", context});
  const Words theirs = with(docker, {"build", "--network=none", "--quiet", "-t", "built", context});
  HUTCH_TRY(report.compare({.measure = "a build of 20 small steps",
                            .baseline = "docker build",
                            .rate_at_least = 3,
                            .rounds = 10},
                           peer.sampler(with(ours, {"--no-cache"})),
                           peer.sampler(with(theirs, {"--no-cache"}))));
  const Templates templates{place->path() / "templates"};
  HUTCH_TRY(
      report.compare({.measure = "the same, unchanged, from C++",
                      .baseline = "docker build from its cache",
                      .rate_at_least = 5,
                      .rounds = 40},
                     timed([&] { return templates.build(context, "built").map([](auto&&) {}); }),
                     peer.sampler(theirs)));
  return report.compare({.measure = "the same, unchanged, by the command",
                         .baseline = "docker build from its cache",
                         .rate_at_least = 5,
                         .rounds = 40},
                        peer.sampler(ours), peer.sampler(theirs));
}

const Benchmark build_benchmark{"build", build_beside_docker};

}  // namespace
}  // namespace hutch::bench
