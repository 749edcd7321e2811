#include <sys/stat.h>

#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>

#include <hutch/embed/strict_start.hpp>
#include <hutch/embed/templates/building/step_sandbox.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/providers/local/step_sandbox.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/template_layout.hpp>

namespace hutch::building {
namespace {

/// Carries a command's output and its end to the thread that waits for them.
class StepEvents final : public CommandEvents {
 public:
  void started() override {}

  void output(OutputStream /*stream*/, Bytes data, std::function<void()> taken) override {
    const std::scoped_lock lock{mutex_};
    chunks_.emplace_back(std::move(data), std::move(taken));
    changed_.notify_one();
  }

  void finished(Result<Exit> exit) override {
    const std::scoped_lock lock{mutex_};
    exit_ = std::move(exit);
    changed_.notify_one();
  }

  Result<Exit> wait(const OutputCallback& on_output) {
    while (true) {
      std::unique_lock lock{mutex_};
      changed_.wait(lock, [&] { return exit_ || !chunks_.empty(); });
      if (chunks_.empty()) {
        return *exit_;
      }
      const auto [data, taken] = std::move(chunks_.front());
      chunks_.pop_front();
      lock.unlock();
      on_output(data.view());
      if (taken) {
        taken();
      }
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<Bytes, std::function<void()>>> chunks_;
  std::optional<Result<Exit>> exit_;
};

}  // namespace

Result<std::unique_ptr<StepSandbox>> StepSandbox::start(Services& services, LocalOptions options,
                                                        TemplateInfo image, std::stop_token stop) {
  image.version = storage::version_of(image);
  Step step{.services = services,
            .id = "build-" + make_uid(),
            .stop = std::move(stop),
            .deadline = Deadline::max(),
            .mounts = options.mounts,
            .report_lost = [](const std::string& /*reason*/) {}};
  auto sandbox = std::make_unique<StepSandbox>(
      needing_all_mounts(local::step_sandbox(std::move(options), std::move(image))),
      std::move(step));
  HUTCH_LET(connection, sandbox->provider_->create(sandbox->step_));
  sandbox->connection_ = std::move(connection);
  return sandbox;
}

StepSandbox::StepSandbox(std::shared_ptr<Provider> provider, Step step)
    : provider_(std::move(provider)), step_(std::move(step)) {}

StepSandbox::~StepSandbox() {
  connection_ = {};
  step_.stop = {};
  std::ignore = provider_->destroy(step_);
}

Result<Exit> StepSandbox::run(Command command, const OutputCallback& on_output) const {
  HUTCH_TRY(validate(command));
  command.timeout = Duration::zero();
  const auto events = std::make_shared<StepEvents>();
  HUTCH_LET(running, connection_.commands->launch({.command = std::move(command)}, events));
  const std::stop_callback kill_on_stop{step_.stop, [process = running] { process->kill(); }};
  return events->wait(on_output);
}

Result<void> StepSandbox::move_changes(const std::filesystem::path& layer) {
  connection_ = {};
  HUTCH_TRY(provider_->stop(step_));
  const auto changes = local::private_layer_of(step_);
  return storage::as_every_owner([&]() -> Result<void> {
    // An ordinary user cannot move a directory that a command has closed to writing.
    if (::chmod(changes.c_str(), S_IRWXU) != 0 ||
        std::rename(changes.c_str(), layer.c_str()) != 0) {
      return storage::path_failure("move", changes);
    }
    return {};
  });
}

}  // namespace hutch::building
