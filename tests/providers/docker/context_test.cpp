#include <sys/mount.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include <support/host_setup.hpp>

#include "engine_client.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;

/// Docker's settings, as its own command writes them. The usual socket is hidden, so that no test
/// can reach an engine of the machine's.
struct Contexts {
  Contexts() {
    ::setenv("DOCKER_CONFIG", config.path().c_str(), 1);
    ::unsetenv("DOCKER_HOST");
    ::unsetenv("DOCKER_CONTEXT");
    docker("context create private --docker host=" + host);
    docker("context create down --docker host=unix://" + (config / "down.sock").string());
  }
  Contexts(const Contexts&) = delete;
  Contexts& operator=(const Contexts&) = delete;

  ~Contexts() {
    ::umount2("/var/run", MNT_DETACH);
    for (const char* name : {"DOCKER_CONFIG", "DOCKER_HOST", "DOCKER_CONTEXT"}) {
      ::unsetenv(name);
    }
  }

  void docker(const std::string& arguments) const {
    host_shell(config.path(), engine().client() + " " + arguments);
  }

  /// The engine must start before this thread gets mounts of its own.
  std::string host = engine().host();
  PrivateDisk run{"mount -t tmpfs none disk; mount --bind disk /var/run"};
  TemporaryDirectory config;
  std::filesystem::path state = config / "state";
  DockerOptions options{.image = "hutch-busybox"};
};

TEST_CASE_METHOD(Contexts, "the engine is DOCKER_HOST's, DOCKER_CONTEXT's or the current one") {
  const auto starts = [&] {
    const auto runtime = runtime_with(options);
    return must(runtime.sandbox("s")).start().has_value();
  };
  CHECK_THAT(start_error(options).message, Contains("/var/run/docker.sock"));
  docker("context use private");
  CHECK(starts());
  ::setenv("DOCKER_CONTEXT", "down", 1);
  CHECK_THAT(start_error(options).message, Contains("down.sock"));
  ::setenv("DOCKER_HOST", host.c_str(), 1);
  CHECK(starts());
}

TEST_CASE_METHOD(Contexts, "a context that cannot be used is named, and no other engine is tried") {
  config.write("config.json", "{");
  CHECK_THAT(start_error(options).message, Contains("config.json is not a JSON object"));
  config.write("config.json", R"({"currentContext": "gone"})");
  CHECK_THAT(start_error(options).message, Contains("context 'gone' is not in"));
  config.write("config.json", "{}");
  docker("context create tls --docker host=tcp://127.0.0.1:1,skip-tls-verify=true");
  docker("context use tls");
  CHECK_THAT(start_error(options).message, Contains("'tls' uses TLS"));
}

TEST_CASE_METHOD(Contexts, "a sandbox stays on its engine when the context changes") {
  const bool made_before_contexts = GENERATE(false, true);
  if (made_before_contexts) {
    std::filesystem::create_symlink(host.substr(7), run.path() / "docker.sock");
  } else {
    docker("context use private");
  }
  {
    const auto runtime = runtime_with(options, state);
    must(must(runtime.sandbox("s")).files().write("note", "kept"));
  }
  if (made_before_contexts) {
    host_shell(state, ": >docker.used; rm -r docker.engines");
  }
  docker("context use down");
  const auto runtime = runtime_with(options, state);
  const auto box = must(runtime.sandbox("s"));
  CHECK(must(box.files().read("note")) == "kept");
  must(box.destroy());
  CHECK(docker_says({"ps", "-aq"}).empty());
  CHECK_THAT(error_of(must(runtime.sandbox("s")).start()).message, Contains("down.sock"));
}

}  // namespace
}  // namespace hutch::test
