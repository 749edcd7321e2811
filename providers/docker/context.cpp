#include <filesystem>

#include <nlohmann/json.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/docker/context.hpp>
#include <hutch/providers/docker/engine_address.hpp>
#include <hutch/storage/disk.hpp>

namespace hutch::docker {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// A file's JSON object. A file that is missing, empty or closed to this user has no settings, as
/// for the `docker` command.
Result<json> read_settings(const fs::path& file) {
  const auto text = storage::read_small_file(file).value_or("");
  auto settings = text.find_first_not_of(" \t\r\n") == std::string::npos
                      ? json::object()
                      : json::parse(text, nullptr, false);
  if (!settings.is_object()) {
    return fail(Errc::invalid_config,
                "Docker's {} is not a JSON object, so the engine to use is unknown. Repair it, or "
                "set DOCKER_HOST",
                file.string());
  }
  return settings;
}

std::string text_at(const json& settings, const char* pointer) {
  const json::json_pointer place{pointer};
  return settings.contains(place) && settings.at(place).is_string()
             ? settings.at(place).get<std::string>()
             : "";
}

Result<std::string> host_of(const std::string& name, const fs::path& contexts) {
  HUTCH_LET(folders, storage::list_directory(contexts / "meta"));
  for (const auto& folder : folders) {
    const auto context = read_settings(contexts / "meta" / folder / "meta.json");
    auto host = context ? text_at(*context, "/Endpoints/docker/Host") : "";
    if (host.empty() || text_at(*context, "/Name") != name) {
      continue;
    }
    std::error_code absent;
    const bool has_tls =
        fs::exists(contexts / "tls" / folder / "docker", absent) ||
        context->at("Endpoints").at("docker").value("SkipTLSVerify", json{}) == true;
    if (has_tls && host.starts_with("tcp://")) {
      return fail(Errc::invalid_config,
                  "The Docker context '{}' uses TLS, which Hutch does not. Forward the engine's "
                  "socket to this machine, and set DOCKER_HOST",
                  name);
    }
    return host;
  }
  return fail(Errc::invalid_config,
              "The Docker context '{}' is not in {}. Choose one with `docker context use`, or set "
              "DOCKER_HOST",
              name, contexts.string());
}

}  // namespace

Result<std::string> current_context_host() {
  const auto chosen = environment_variable("DOCKER_CONFIG");
  const auto directory =
      chosen.empty() ? fs::path{environment_variable("HOME") + "/.docker"} : fs::path{chosen};
  auto name = environment_variable("DOCKER_CONTEXT");
  if (name.empty()) {
    HUTCH_LET(settings, read_settings(directory / "config.json"));
    name = text_at(settings, "/currentContext");
  }
  return name.empty() || name == "default" ? std::string{} : host_of(name, directory / "contexts");
}

}  // namespace hutch::docker
