#pragma once

#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <hutch/providers/docker/docker.hpp>
#include <hutch/providers/docker/engine.hpp>

namespace hutch::docker {

/// The labels that make a container Hutch's: its runtime's identity and its id, percent-encoded.
inline constexpr const char* runtime_label = "hutch.runtime";
inline constexpr const char* id_label = "hutch.id";
/// Counts up as a sandbox's container is replaced. The highest is the sandbox.
inline constexpr const char* generation_label = "hutch.generation";
/// The settings that it was made with, which only a new container can change.
inline constexpr const char* settings_label = "hutch.settings";
/// Is "true" if its image was made for it alone, and goes with it.
inline constexpr const char* owns_image_label = "hutch.owns-image";
/// The image that the sandbox began with, whose variables, user and directory it keeps.
inline constexpr const char* base_label = "hutch.base";

struct PlannedMount {
  MountState state{};
  /// The host path without symlinks, since the engine would follow them.
  std::string source{};
};

/// Which of the step's mounts can be made. Only a local engine's directories can be looked at.
Result<std::vector<PlannedMount>> plan_mounts(const Step& step, const EngineAddress& engine);

/// The engine's `HostConfig` for these options and mounts.
nlohmann::json host_config(const DockerOptions& options, const std::vector<PlannedMount>& mounts);

/// Whether the container is on no network.
bool is_offline(const DockerOptions& options);

/// Prompt text for a model.
std::string instructions_for(const DockerOptions& options);

}  // namespace hutch::docker
