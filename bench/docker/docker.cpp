#include <unistd.h>

#include <engine/private_engine.hpp>

#include <harness/bench.hpp>
#include <harness/peer.hpp>
#include <hutch/hutch.hpp>

namespace hutch::bench {
namespace {

Result<void> docker_next_command(Report& report) {
  if (::geteuid() != 0) {
    return fail(Errc::permission_denied, "The private Docker engine needs root");
  }
  const Peer peer;
  const test::PrivateEngine engine;
  const Runtime runtime{{.sandbox = [&](const SessionContext& /*session*/) {
    return docker_sandbox(engine.options());
  }}};
  HUTCH_LET(box, runtime.sandbox("bench"));
  // A container's host name is the beginning of its id.
  HUTCH_LET(name, box.exec({.shell = "printf %s $(hostname)"}));
  return report.compare(
      {.measure = "/bin/true in a running container",
       .baseline = "docker exec",
       .time_at_most = 0.5,
       .rounds = 100},
      timed([&] { return succeeded(box.exec({.argv = {"/bin/true"}})); }),
      peer.sampler({engine.client(), "-H", engine.host(), "exec", name.out, "/bin/true"}));
}

const Benchmark docker_benchmark{"docker", docker_next_command};

}  // namespace
}  // namespace hutch::bench
