#include <nlohmann/json.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/docker/agents.hpp>
#include <hutch/providers/docker/containers.hpp>
#include <hutch/providers/parts/file_service/client.hpp>
#include <hutch/providers/parts/limits/validate.hpp>
#include <hutch/providers/services.hpp>

namespace hutch::docker {
namespace {

class DockerProvider final : public Provider {
 public:
  explicit DockerProvider(DockerOptions options) : options_(std::move(options)) {}
  ~DockerProvider() override { disconnect(); }

  ProviderInfo describe() const override {
    const bool closed = is_offline(options_);
    return {.name = "docker",
            .id = options_.id,
            .capabilities = {.commands = true,
                             .processes = true,
                             .terminals = true,
                             .files = true,
                             .mounts = true,
                             .checkpoints = true,
                             .pause = true,
                             .users = true},
            .working_directory = options_.working_directory,
            .instructions = instructions_for(options_),
            .mounts = options_.mounts,
            .limits = options_.limits,
            .narrows_network = closed,
            .allow = closed ? std::optional{HostRules{}} : std::nullopt};
  }

  Result<bool> find(const Step& step) override {
    HUTCH_LET(containers, Containers::open(step, options_));
    HUTCH_LET(container, containers.find());
    if (!container) {
      containers.forget_engine();
    }
    return container.has_value();
  }

  Result<Connection> create(const Step& step) override {
    HUTCH_TRY(check_options());
    HUTCH_LET(containers, Containers::open_with_mounts(step, options_));
    HUTCH_LET(container, containers.create());
    auto connection = start_container(step, containers, container, true);
    if (!connection) {
      std::ignore = containers.destroy(container);
    }
    return connection;
  }

  Result<Connection> connect(const Step& step) override {
    HUTCH_TRY(check_options());
    HUTCH_LET(containers, Containers::open_with_mounts(step, options_));
    HUTCH_LET(container, existing(containers));
    // The container may still be running, if the engine has not yet noticed that the previous
    // connection to it closed.
    HUTCH_TRY(containers.halt(container));
    HUTCH_LET(current, containers.bring_up_to_date(container));
    return start_container(step, containers, current, false);
  }

  Result<void> stop(const Step& step) override { return tear_down(step, &Containers::halt); }
  Result<void> destroy(const Step& step) override { return tear_down(step, &Containers::destroy); }

  // The guest freezes the commands. The engine's own pause would freeze the agent too, and no
  // command could then be killed.
  Result<void> pause(const Step& step) override { return agents_->pause(step.stop); }
  Result<void> resume(const Step& step) override { return agents_->resume(step.stop); }

  Result<void> save(const Step& step, const std::filesystem::path& directory) override {
    HUTCH_LET(containers, Containers::open(step, options_));
    HUTCH_LET(container, existing(containers));
    return containers.save(container, directory);
  }

  Result<void> restore(const Step& step, const SavedTree& tree) override {
    HUTCH_TRY(check_options());
    HUTCH_LET(containers, Containers::open_with_mounts(step, options_));
    HUTCH_TRY(containers.restore(tree.directory));
    return {};
  }

  std::shared_ptr<Provider> clone() const override { return docker_sandbox(options_); }

 private:
  static Result<Container> existing(const Containers& containers) {
    HUTCH_LET(container, containers.find());
    if (!container) {
      return fail(Errc::sandbox_lost, "The sandbox's container has been removed");
    }
    return std::move(*container);
  }

  Result<void> check_options() const {
    if (options_.limits.disk) {
      return fail(Errc::isolation_unavailable,
                  "The docker provider cannot limit the disk; lift that limit, or use `local`");
    }
    if (options_.image.empty()) {
      return fail(Errc::invalid_config, "The docker provider needs an image");
    }
    HUTCH_TRY(validate_limits(options_.limits));
    return validate(Command{.shell = ":", .env = options_.env, .cwd = options_.working_directory});
  }

  Result<Connection> start_container(const Step& step, const Containers& containers,
                                     const Container& container, bool is_new) {
    const auto& engine = containers.engine();
    HUTCH_TRY(containers.prepare(container, is_new));

    // Variables go to the agent, not to the engine, which would show them to whoever inspects.
    agents_ = std::make_shared<Agents>(step, engine, container.id);
    Command defaults{.env = options_.env, .cwd = options_.working_directory};
    for (const auto& mount : step.mounts) {
      defaults.argv.push_back(mount.guest);
    }
    auto directory = agents_->start(std::move(defaults), step.stop);
    if (!directory) {
      disconnect();
      return Failure{std::move(directory.error())};
    }
    files_ =
        file_client(step.services, {.open = std::bind_front(&Agents::open_file_service, agents_)});
    return Connection{.working_directory = std::move(*directory),
                      .mounts = containers.mounts(),
                      .commands = agents_,
                      .files = files_,
                      .usage = std::bind_front(
                          usage_of, engine.for_at_most(std::chrono::seconds{5}), container.id),
                      .cpu_time = std::bind_front(&Agents::cpu_time, agents_)};
  }

  Result<void> tear_down(const Step& step,
                         Result<void> (Containers::*action)(const Container&) const) {
    disconnect();
    HUTCH_LET(containers, Containers::open(step, options_));
    HUTCH_LET(container, containers.find());
    return container ? (containers.*action)(*container) : Result<void>{};
  }

  void disconnect() {
    if (const auto files = std::exchange(files_, nullptr)) {
      files->close();
    }
    if (const auto agents = std::exchange(agents_, nullptr)) {
      agents->close();
    }
  }

  const DockerOptions options_;
  // These last from a start to the next stop.
  std::shared_ptr<Agents> agents_;
  std::shared_ptr<ClosableFileSystem> files_;
};

}  // namespace
}  // namespace hutch::docker

namespace hutch {

std::shared_ptr<Provider> docker_sandbox(DockerOptions options) {
  return std::make_shared<docker::DockerProvider>(std::move(options));
}

}  // namespace hutch
