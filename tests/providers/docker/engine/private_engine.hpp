#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/docker/docker.hpp>

namespace hutch::test {

/// A real Docker engine of this program's own, with the one image `hutch-busybox`.
class PrivateEngine {
 public:
  /// Returns once it is ready, or throws. A cgroup v1 controller can be hidden from it.
  explicit PrivateEngine(std::string hidden_controller = "");
  PrivateEngine(const PrivateEngine&) = delete;
  PrivateEngine& operator=(const PrivateEngine&) = delete;
  ~PrivateEngine();

  std::string host() const { return "unix://" + (directory_ / "docker.sock").string(); }
  DockerOptions options() const { return {.image = "hutch-busybox", .host = host()}; }

  /// The `docker` command of the same version.
  const std::string& client() const { return client_; }

  /// Kills the engine and its containers outright.
  void kill();

 private:
  std::filesystem::path directory_;
  std::string client_;
  Fd leash_;
  pid_t pid_ = 0;
};

}  // namespace hutch::test
