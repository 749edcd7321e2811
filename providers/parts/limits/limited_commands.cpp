#include <csignal>

#include <fmt/core.h>

#include <hutch/providers/parts/limits/limited_commands.hpp>

namespace hutch {
namespace {

/// A shell whose last child was killed exits with the same code.
bool ended_by_sigkill(const Exit& exit) {
  return exit.exit_code == 128 + SIGKILL &&
         (exit.ending == Ending::signaled || exit.ending == Ending::exited);
}

/// The kernel does not say why it killed a process. It does count kills, so a limit is to blame if
/// its count rose while the command ran.
class LimitedEvents final : public CommandEvents {
 public:
  LimitedEvents(std::shared_ptr<CommandEvents> events, std::shared_ptr<const OomCounter> oom_kills,
                std::shared_ptr<DiskWatch> disk, OutputStream notices)
      : events_(std::move(events)),
        oom_kills_(std::move(oom_kills)),
        disk_(std::move(disk)),
        notices_(notices),
        memory_kills_(oom_kills_->count()),
        disk_kills_(disk_ ? disk_->kills() : 0) {
    if (disk_) {
      disk_->command_began();
    }
  }

  ~LimitedEvents() override {
    if (disk_) {
      disk_->command_ended();
    }
  }

  void started() override { events_->started(); }

  void output(OutputStream stream, Bytes data, std::function<void()> taken) override {
    events_->output(stream, std::move(data), std::move(taken));
  }

  void finished(Result<Exit> exit) override {
    if (exit && ended_by_sigkill(*exit)) {
      blame_limit(*exit);
    } else if (exit && exit->ending == Ending::exited && exit->exit_code != 0) {
      mention_memory_kills();
    }
    if (!disk_) {
      events_->finished(std::move(exit));
      return;
    }
    // The caller's next command should see what this one wrote or deleted.
    disk_->settle([events = events_, exit = std::move(exit)] { events->finished(exit); });
  }

 private:
  // A parent such as `make` may fail without saying that its child was killed, or why.
  void mention_memory_kills() {
    if (const auto now = oom_kills_->count(); now > memory_kills_) {
      const auto kills = now - memory_kills_;
      events_->output(notices_,
                      Bytes{fmt::format("hutch: memory ran out while this command ran, and the "
                                        "kernel killed {} process{}\n",
                                        kills, kills == 1 ? "" : "es")},
                      {});
    }
  }

  void blame_limit(Exit& exit) {
    if (oom_kills_->count() > memory_kills_) {
      exit.ending = Ending::out_of_memory;
    } else if (disk_ && disk_->kills() > disk_kills_) {
      exit.ending = Ending::killed;
      events_->output(notices_,
                      Bytes{fmt::format("hutch: killed, because the sandbox's files passed its "
                                        "disk limit of {} bytes; delete some to write again\n",
                                        disk_->limit())},
                      {});
    }
  }

  std::shared_ptr<CommandEvents> events_;
  std::shared_ptr<const OomCounter> oom_kills_;
  std::shared_ptr<DiskWatch> disk_;
  OutputStream notices_;
  std::uint64_t memory_kills_;
  std::uint64_t disk_kills_;
};

class LimitedCommands final : public CommandRunner {
 public:
  LimitedCommands(std::shared_ptr<CommandRunner> commands,
                  std::shared_ptr<const OomCounter> oom_kills, std::shared_ptr<DiskWatch> disk)
      : commands_(std::move(commands)), oom_kills_(std::move(oom_kills)), disk_(std::move(disk)) {}

  Result<std::shared_ptr<RunningCommand>> launch(Launch launch,
                                                 std::shared_ptr<CommandEvents> events) override {
    const auto notices = launch.command.terminal ? OutputStream::out : OutputStream::err;
    return commands_->launch(std::move(launch), std::make_shared<LimitedEvents>(
                                                    std::move(events), oom_kills_, disk_, notices));
  }

 private:
  std::shared_ptr<CommandRunner> commands_;
  std::shared_ptr<const OomCounter> oom_kills_;
  std::shared_ptr<DiskWatch> disk_;
};

}  // namespace

std::shared_ptr<CommandRunner> limited_commands(std::shared_ptr<CommandRunner> commands,
                                                std::shared_ptr<const OomCounter> oom_kills,
                                                std::shared_ptr<DiskWatch> disk) {
  return std::make_shared<LimitedCommands>(std::move(commands), std::move(oom_kills),
                                           std::move(disk));
}

}  // namespace hutch
