#pragma once

#include <engine/private_engine.hpp>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <hutch/hutch.hpp>
#include <support/checks.hpp>

namespace hutch::test {

/// The engine that this program's tests share.
inline const PrivateEngine& engine() {
  static const PrivateEngine shared;
  return shared;
}

inline Runtime runtime_with(const DockerOptions& options, const std::filesystem::path& state = {}) {
  return Runtime{{.sandbox = [options](const SessionContext&) { return docker_sandbox(options); },
                  .state_directory = state}};
}

/// What the engine's own command prints.
inline std::string docker_says(std::vector<std::string> arguments,
                               const PrivateEngine& asked = engine()) {
  const Runtime runtime{{.sandbox = [](const SessionContext&) { return host_sandbox(); }}};
  arguments.insert(arguments.begin(), {asked.client(), "-H", asked.host()});
  const auto run = must(must(runtime.sandbox("client")).exec({.argv = std::move(arguments)}));
  INFO(run.err);
  REQUIRE(run.ok());
  return run.out;
}

inline Error start_error(const DockerOptions& options) {
  const auto runtime = runtime_with(options);
  return error_of(must(runtime.sandbox("s")).start());
}

}  // namespace hutch::test
