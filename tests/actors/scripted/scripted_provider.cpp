#include <scripted/scripted_provider.hpp>

#include <hutch/messages/fail.hpp>

namespace hutch::test {
namespace {

class ScriptedCommand final : public RunningCommand {
 public:
  explicit ScriptedCommand(std::shared_ptr<CommandEvents> events) : events_(std::move(events)) {}

  void kill() override { events_->finished(Exit{Ending::signaled, 137}); }

 private:
  std::shared_ptr<CommandEvents> events_;
};

class ScriptedRunner final : public CommandRunner {
 public:
  explicit ScriptedRunner(std::shared_ptr<World> world) : world_(std::move(world)) {}

  Result<std::shared_ptr<RunningCommand>> launch(Launch launch,
                                                 std::shared_ptr<CommandEvents> events) override {
    const auto& text = launch.command.shell;
    world_->record("run " + text);
    events->started();
    events->output(OutputStream::out, Bytes{text}, {});
    if (text != "hang") {
      events->finished(Exit{});
    }
    return std::make_shared<ScriptedCommand>(std::move(events));
  }

 private:
  std::shared_ptr<World> world_;
};

class ScriptedProvider final : public Provider {
 public:
  ScriptedProvider(std::shared_ptr<World> world, std::string id)
      : world_(std::move(world)), id_(std::move(id)) {}

  ProviderInfo describe() const override {
    return {.name = "scripted",
            .id = id_,
            .capabilities = world_->capabilities,
            .working_directory = "/work",
            .instructions = "A scripted sandbox."};
  }

  Result<bool> find(const Step& step) override {
    HUTCH_TRY(world_->run_step("find", step));
    return world_->exists(step.id);
  }

  Result<Connection> connect(const Step& step) override { return bring_up("connect", step); }
  Result<Connection> create(const Step& step) override { return bring_up("create", step); }
  Result<void> stop(const Step& step) override { return world_->run_step("stop", step); }
  Result<void> pause(const Step& step) override { return world_->run_step("pause", step); }
  Result<void> resume(const Step& step) override { return world_->run_step("resume", step); }

  Result<void> destroy(const Step& step) override {
    HUTCH_TRY(world_->run_step("destroy", step));
    world_->set_exists(step.id, false);
    return {};
  }

  Result<void> save(const Step& step, const std::filesystem::path& /*directory*/) override {
    return world_->run_step("save", step);
  }

  Result<void> restore(const Step& step, const SavedTree& /*tree*/) override {
    HUTCH_TRY(world_->run_step("restore", step));
    world_->set_exists(step.id, true);
    return {};
  }

  std::shared_ptr<Provider> clone() const override { return world_->provider(id_); }

 private:
  Result<Connection> bring_up(const std::string& name, const Step& step) {
    HUTCH_TRY(world_->run_step(name, step));
    world_->set_exists(step.id, true);
    return Connection{.commands = std::make_shared<ScriptedRunner>(world_)};
  }

  std::shared_ptr<World> world_;
  std::string id_;
};

}  // namespace

bool Gate::pass(const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  ++arrivals_;
  return opened_.wait(lock, stop, [&] { return open_; });
}

void Gate::open() {
  const std::scoped_lock lock{mutex_};
  open_ = true;
  opened_.notify_all();
}

bool Gate::reached(int count) const {
  return eventually([&] { return arrivals_ >= count; });
}

std::shared_ptr<Provider> World::provider(std::string id) {
  return std::make_shared<ScriptedProvider>(shared_from_this(), std::move(id));
}

void World::once(const std::string& step, Script script) {
  const std::scoped_lock lock{mutex_};
  scripts_.emplace(step, std::move(script));
}

void World::fail_once(const std::string& step) {
  once(step, [step](const Step&) { return fail(Errc::internal, "{} went wrong", step); });
}

std::shared_ptr<Gate> World::hold_once(const std::string& step, bool stubborn) {
  auto gate = std::make_shared<Gate>();
  once(step, [gate, stubborn](const Step& held) -> Result<void> {
    if (!gate->pass(stubborn ? std::stop_token{} : held.stop)) {
      return fail(Errc::cancelled, "The step was stopped");
    }
    return {};
  });
  return gate;
}

void World::record(std::string call) {
  const std::scoped_lock lock{mutex_};
  calls_.push_back(std::move(call));
}

Calls World::take_calls() {
  const std::scoped_lock lock{mutex_};
  return std::exchange(calls_, {});
}

bool World::exists(const std::string& id) {
  const std::scoped_lock lock{mutex_};
  return existing_.contains(id);
}

void World::set_exists(const std::string& id, bool exists) {
  const std::scoped_lock lock{mutex_};
  existing_.erase(id);
  if (exists) {
    existing_.insert(id);
  }
}

void World::lose() {
  std::unique_lock lock{mutex_};
  const auto report = report_lost_;
  lock.unlock();
  report("the test killed it");
}

Result<void> World::run_step(const std::string& name, const Step& step) {
  std::unique_lock lock{mutex_};
  calls_.push_back(name);
  overlapped_ = overlapped_ || !stepping_.insert(step.id).second;
  if (name == "create" || name == "connect") {
    report_lost_ = step.report_lost;
  }
  const auto next = scripts_.lower_bound(name);
  const bool scripted = next != scripts_.end() && next->first == name;
  const auto script = scripted ? scripts_.extract(next).mapped() : Script{};
  lock.unlock();
  std::this_thread::yield();
  auto result = script ? guarded("The script", [&] { return script(step); }) : Result<void>{};
  lock.lock();
  stepping_.erase(step.id);
  return result;
}

Sandbox Scripted::open(const std::string& session, SessionOptions options) {
  if (!runtime) {
    start_runtime();
  }
  return must(runtime->sandbox(session, std::move(options)));
}

void Scripted::start_runtime(Duration step_timeout, std::filesystem::path state_directory) {
  const auto callback = [this](const SessionContext&) {
    auto made = spec;
    made.provider = world->provider();
    return made;
  };
  runtime.reset();
  runtime.emplace(RuntimeOptions{.sandbox = callback,
                                 .state_directory = std::move(state_directory),
                                 .step_timeout = step_timeout});
}

}  // namespace hutch::test
