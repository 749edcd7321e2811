#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <hutch/providers/docker/container_spec.hpp>
#include <hutch/storage/state_directory.hpp>

namespace hutch::docker {

struct Container {
  std::string id{};
  std::string image{};
  std::uint64_t generation = 0;
  std::string settings{};
  bool owns_image = false;
  std::string base{};
};

/// One sandbox's containers, for one step. It sees none but those with its runtime's labels.
class Containers {
 public:
  /// Uses the engine that the options or DOCKER_HOST name, or else the one that has the sandbox
  /// already, or else that of the current Docker context.
  static Result<Containers> open(const Step& step, const DockerOptions& options);

  /// Also plans the mounts, which a step needs to create or start a container.
  static Result<Containers> open_with_mounts(const Step& step, const DockerOptions& options);

  const Engine& engine() const { return engine_; }
  std::vector<MountState> mounts() const;

  /// The sandbox's container, if it has one. Older ones, left by an interrupted replacement, are
  /// removed.
  Result<std::optional<Container>> find() const;

  /// Makes the first container, from the options' image.
  Result<Container> create() const;

  /// The container if it was made with this step's options and mounts, or else a new one that is,
  /// with its files.
  Result<Container> bring_up_to_date(const Container& container) const;

  /// Puts a container with the saved files in place of the present one, if any.
  Result<Container> restore(const std::filesystem::path& directory) const;

  Result<void> save(const Container& container, const std::filesystem::path& directory) const;

  /// Readies a container for its start, without changing anything in a mounted directory.
  Result<void> prepare(const Container& container, bool is_new) const;

  /// Stops the container, and returns once it has no process.
  Result<void> halt(const Container& container) const;

  /// Forgets which engine had the sandbox, so that its next container goes to the current
  /// context's.
  void forget_engine() const;

  /// Removes the sandbox's last container.
  Result<void> destroy(const Container& container) const;

 private:
  Containers(const Step& step, const DockerOptions& options, Engine engine);

  std::string settings() const;
  Result<void> remove(const Container& container) const;
  Result<void> store(const std::filesystem::path& file, std::string_view text) const;
  Result<void> remember_engine() const;
  Result<nlohmann::json> inspect_image(const std::string& name) const;
  Result<Container> replace(const std::filesystem::path& directory, const std::string& base) const;
  Result<Container> make(nlohmann::json config, Container container) const;

  const DockerOptions& options_;
  /// The user to run as, or empty for the image's own.
  std::string user_;
  Engine engine_;
  Services& services_;
  StateDirectory& state_;
  std::filesystem::path engine_file_;
  std::vector<PlannedMount> mounts_;
  std::string runtime_;
  std::string id_;
};

/// What a running container uses.
Usage usage_of(const Engine& engine, const std::string& container);

}  // namespace hutch::docker
