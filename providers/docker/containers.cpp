#include <unistd.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/docker/containers.hpp>
#include <hutch/providers/docker/engine_address.hpp>
#include <hutch/providers/docker/mount_points.hpp>
#include <hutch/providers/docker/programs.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/name_hash.hpp>

namespace hutch::docker {
namespace {

using nlohmann::json;

// A checkpoint holds the whole file system, and the name of the image that it began as.
constexpr int checkpoint_format = 1;
constexpr const char* files_name = "rootfs.tar";
constexpr const char* config_name = "config.json";

// Until this file is in the state directory, the runtime has no container and need not ask the
// engine. An empty file was written by a version without Docker contexts, which used the default
// socket.
constexpr const char* used_marker = "docker.used";

// Holds the engine's address for each sandbox that got its engine from a context, so that
// `docker context use` does not separate a sandbox from its container.
constexpr const char* engines_folder = "docker.engines";

// Removals get this deadline instead of the step's stop token, so that a cancelled step still
// cleans up.
constexpr Duration removal_limit = std::chrono::minutes{2};

constexpr std::array kept_config{"Env", "User", "WorkingDir"};

Result<void> allow_absent(const Result<json>& reply) {
  return reply || reply.error().code == Errc::not_found ? Result<void>{} : Failure{reply.error()};
}

std::string path_of(const Container& container) {
  return "/containers/" + percent_encode(container.id);
}

std::optional<std::uint64_t> number_in(const Result<json>& reply, const char* pointer) {
  const json::json_pointer place{pointer};
  const bool known = reply && reply->contains(place) && reply->at(place).is_number_unsigned();
  return known ? std::optional{reply->at(place).get<std::uint64_t>()} : std::nullopt;
}

// The engine drops a limit that its kernel cannot enforce, with only a warning. That is an error,
// unless the limit is the default cap on processes, which nobody asked for.
Result<void> check_warnings(const json& created, const Limits& asked, const Services& services) {
  for (const auto& warning : created.value("Warnings", json{})) {
    const auto text = warning.get<std::string>();
    if (!asked.pids && text.find("PIDs limit discarded") != std::string::npos) {
      services.log(LogLevel::warning,
                   "The Docker engine has no pids controller, so nothing limits the number of "
                   "processes in the sandbox");
    } else if (text.find("discarded") != std::string::npos) {
      return fail(Errc::isolation_unavailable,
                  "The Docker engine cannot enforce a limit; enable that cgroup controller for it. "
                  "It says: {}",
                  text);
    }
  }
  return {};
}

std::string named_host(const DockerOptions& options) {
  return options.host.empty() ? environment_variable("DOCKER_HOST") : options.host;
}

std::filesystem::path engine_file(const Step& step) {
  return step.services.state().path() / engines_folder / storage::name_hash(step.id);
}

}  // namespace

Result<Containers> Containers::open(const Step& step, const DockerOptions& options) {
  const auto on = [&](std::string host) {
    return engine_address(std::move(host)).map([&](EngineAddress address) {
      return Containers{step, options, {std::move(address), step.services, step.stop}};
    });
  };
  if (auto named = named_host(options); !named.empty()) {
    return on(std::move(named));
  }
  if (auto stored = storage::read_small_file(engine_file(step));
      stored || stored.error().code != Errc::not_found) {
    return std::move(stored).and_then(on);
  }
  auto context = current_context_host();
  if (context && context->empty()) {
    return on(usual_host);
  }
  if (storage::read_small_file(step.services.state().path() / used_marker) == std::string{}) {
    HUTCH_LET(usual, on(usual_host));
    if (usual.find().value_or(std::nullopt)) {
      return std::move(usual);
    }
  }
  return std::move(context).and_then(on);
}

Result<Containers> Containers::open_with_mounts(const Step& step, const DockerOptions& options) {
  HUTCH_LET(containers, open(step, options));
  HUTCH_LET(mounts, plan_mounts(step, containers.engine_.address()));
  containers.mounts_ = std::move(mounts);
  if (options.user.empty()) {
    HUTCH_LET(owner, owner_of_mounted_home(containers.engine_, containers.mounts_));
    containers.user_ = std::move(owner);
  }
  return std::move(containers);
}

Containers::Containers(const Step& step, const DockerOptions& options, Engine engine)
    : options_(options),
      user_(options.user),
      engine_(std::move(engine)),
      services_(step.services),
      state_(step.services.state()),
      engine_file_(engine_file(step)),
      runtime_(state_.identity()),
      id_(percent_encode(step.id)) {}

std::vector<MountState> Containers::mounts() const {
  std::vector<MountState> states;
  states.reserve(mounts_.size());
  for (const auto& mount : mounts_) {
    states.push_back(mount.state);
  }
  return states;
}

Result<std::optional<Container>> Containers::find() const {
  if (!std::filesystem::exists(state_.path() / used_marker)) {
    return std::nullopt;
  }
  const json filters{{"label", json::array({fmt::format("{}={}", runtime_label, runtime_),
                                            fmt::format("{}={}", id_label, id_)})}};
  HUTCH_LET(listed, engine_.call(
                        "GET", "/containers/json?all=1&filters=" + percent_encode(filters.dump())));
  std::optional<Container> newest;
  for (const auto& entry : listed) {
    const auto& labels = entry.at("Labels");
    Container found{.id = entry.at("Id"),
                    .image = entry.at("ImageID"),
                    .generation = std::stoull(labels.value(generation_label, "0")),
                    .settings = labels.value(settings_label, ""),
                    .owns_image = labels.value(owns_image_label, "") == "true",
                    .base = labels.value(base_label, "")};
    if (!newest) {
      newest = std::move(found);
      continue;
    }
    if (found.generation > newest->generation) {
      std::swap(found, *newest);
    }
    HUTCH_TRY(remove(found));
  }
  return newest;
}

std::string Containers::settings() const {
  return json::array({user_, host_config(options_, mounts_)})
      .dump(-1, ' ', true, json::error_handler_t::replace);
}

Result<Container> Containers::bring_up_to_date(const Container& container) const {
  if (container.settings == settings()) {
    return container;
  }
  HUTCH_LET(details, engine_.call("GET", path_of(container) + "/json"));
  if (!details.at("Config").value("Volumes", json{}).empty()) {
    return fail(Errc::invalid_config,
                "The sandbox's mounts or options have changed, which takes a new container, and "
                "that would lose its image's volumes. Change them back, or destroy the sandbox");
  }
  HUTCH_LET(scratch, state_.scratch());
  HUTCH_TRY(save(container, scratch->path()));
  return replace(scratch->path(), container.base);
}

Result<Container> Containers::make(json config, Container container) const {
  container.settings = settings();
  auto entry_point = json::array({agent_path, guest_path});
  // The OCI runtime makes a missing working directory even in a mount, so the agent gets it
  // instead.
  if (!mounts_.empty() && config["WorkingDir"].is_string()) {
    entry_point.push_back(std::exchange(config["WorkingDir"], "/"));
  }
  config.update({{"Image", container.image},
                 {"Entrypoint", entry_point},
                 {"Cmd", json::array()},
                 {"Healthcheck", {{"Test", {"NONE"}}}},
                 {"AttachStdin", true},
                 {"AttachStdout", true},
                 {"AttachStderr", true},
                 {"OpenStdin", true},
                 // The agent's stdin ends with this program, so nothing outlives a killed one.
                 {"StdinOnce", true},
                 {"HostConfig", host_config(options_, mounts_)},
                 {"Labels",
                  {{runtime_label, runtime_},
                   {id_label, id_},
                   {generation_label, std::to_string(container.generation)},
                   {base_label, container.base},
                   {settings_label, container.settings},
                   {owns_image_label, container.owns_image ? "true" : "false"}}}});
  if (!user_.empty()) {
    config["User"] = user_;
  }
  if (const auto marker = state_.path() / used_marker; !std::filesystem::exists(marker)) {
    HUTCH_TRY(store(marker, "contexts\n"));
  }
  HUTCH_LET(created, engine_.post("/containers/create", config));
  container.id = created.at("Id");
  if (auto usable = check_warnings(created, options_.limits, services_).and_then([&] {
        return remember_engine();
      });
      !usable) {
    std::ignore = remove(container);
    return Failure{std::move(usable.error())};
  }
  return container;
}

Result<void> Containers::store(const std::filesystem::path& file, std::string_view text) const {
  return state_.durable() ? storage::replace_small_file(file, text)
                          : storage::write_small_file(file, text, false);
}

Result<void> Containers::remember_engine() const {
  if (!named_host(options_).empty() || std::filesystem::exists(engine_file_)) {
    return {};
  }
  HUTCH_TRY(storage::make_directory(engine_file_.parent_path()));
  return store(engine_file_, engine_.address().text);
}

Result<void> Containers::destroy(const Container& container) const {
  HUTCH_TRY(remove(container));
  forget_engine();
  return {};
}

void Containers::forget_engine() const {
  if (named_host(options_).empty()) {
    ::unlink(engine_file_.c_str());
  }
}

Result<void> Containers::prepare(const Container& container, bool is_new) const {
  // A failure, such as a full disk, is harmless: the next step finds the engine in the same way as
  // this one did.
  std::ignore = remember_engine();
  HUTCH_TRY(check_mount_points(engine_, container.id, mounts_));
  return install_programs(engine_, container.id, mounts_, is_new);
}

Result<json> Containers::inspect_image(const std::string& name) const {
  const auto inspect = [&] {
    return engine_.call("GET", "/images/" + percent_encode(name) + "/json");
  };
  if (auto image = inspect(); image || image.error().code != Errc::not_found) {
    return image;
  }
  const auto pulled = engine_.pull(name, options_.on_pull);
  if (options_.on_pull) {
    options_.on_pull({});
  }
  if (!pulled) {
    const bool is_full = pulled.error().code == Errc::resource_exhausted;
    return fail(is_full ? Errc::resource_exhausted : Errc::not_found,
                "The image '{}' is missing and cannot be pulled. {}", name, pulled.error().message);
  }
  return inspect();
}

Result<Container> Containers::create() const {
  HUTCH_LET(image, inspect_image(options_.image));
  return make({{"WorkingDir", image["Config"]["WorkingDir"]}},
              {.image = options_.image, .base = options_.image});
}

Result<void> Containers::save(const Container& container,
                              const std::filesystem::path& directory) const {
  const json saved{{"format", checkpoint_format}, {"image", container.base}};
  HUTCH_TRY(storage::write_small_file(directory / config_name, saved.dump(), false));
  return engine_.export_files(container.id, directory / files_name);
}

Result<Container> Containers::restore(const std::filesystem::path& directory) const {
  const auto config_file = directory / config_name;
  HUTCH_LET(text, std::filesystem::is_regular_file(std::filesystem::symlink_status(config_file))
                      ? storage::read_small_file(config_file)
                      : std::string{});
  const auto saved = json::parse(text, nullptr, false);
  if (!saved.contains("format") || saved["format"] != checkpoint_format) {
    return fail(Errc::invalid_argument, "The checkpoint is damaged, or from a newer Hutch");
  }
  if (const auto image = saved.value("image", ""); with_tag(image) != with_tag(options_.image)) {
    return fail(Errc::invalid_argument,
                "The checkpoint needs the image '{}', and this sandbox's is '{}'", image,
                options_.image);
  }
  return replace(directory, options_.image);
}

// The replacement takes effect atomically when the new container is created, since `find` takes the
// newest. The variables, user and working directory come from the image and never from a
// checkpoint, which could name root as the user.
Result<Container> Containers::replace(const std::filesystem::path& directory,
                                      const std::string& base) const {
  HUTCH_LET(original, inspect_image(base));
  auto config = json::object();
  for (const auto* key : kept_config) {
    config[key] = original["Config"][key];
  }
  HUTCH_LET(old, find());
  HUTCH_LET(image, engine_.import_files(directory / files_name));
  auto made = make(std::move(config), {.image = image,
                                       .generation = old ? old->generation + 1 : 0,
                                       .owns_image = true,
                                       .base = base});
  if (!made) {
    std::ignore =
        engine_.for_at_most(removal_limit).call("DELETE", "/images/" + percent_encode(image));
  } else if (old) {
    std::ignore = remove(*old);
  }
  return made;
}

Result<void> Containers::halt(const Container& container) const {
  return allow_absent(engine_.call("POST", path_of(container) + "/stop?t=0"));
}

Result<void> Containers::remove(const Container& container) const {
  const auto engine = engine_.for_at_most(removal_limit);
  HUTCH_TRY(allow_absent(engine.call("DELETE", path_of(container) + "?force=1&v=1")));
  if (container.owns_image) {
    return allow_absent(engine.call("DELETE", "/images/" + percent_encode(container.image)));
  }
  return {};
}

Usage usage_of(const Engine& engine, const std::string& container) {
  const auto stats = engine.call("GET", path_of({container}) + "/stats?stream=0&one-shot=1");
  const auto details = engine.call("GET", path_of({container}) + "/json?size=1");
  Usage usage{.memory = number_in(stats, "/memory_stats/usage"),
              .pids = number_in(stats, "/pids_stats/current"),
              .disk = number_in(details, "/SizeRw")};
  if (const auto nanoseconds = number_in(stats, "/cpu_stats/cpu_usage/total_usage")) {
    usage.cpu_time = std::chrono::microseconds{*nanoseconds / 1000};
  }
  return usage;
}

}  // namespace hutch::docker
