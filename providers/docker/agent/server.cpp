#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <mutex>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd_channel.hpp>
#include <hutch/providers/docker/agent/server.hpp>

namespace hutch::docker {
namespace {

void answer(std::uint64_t id, const Result<void>& result) {
  send_frame(result ? Frame{Kind::answer, id} : error_frame(Kind::answer, id, result.error()));
}

// How often the kernel has killed for the container's memory limit, on cgroup v2 or v1.
std::uint64_t memory_kills() {
  for (const char* path :
       {"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"}) {
    std::ifstream file{path};
    std::uint64_t count = 0;
    for (std::string name; file >> name >> count;) {
      if (name == "oom_kill") {
        return count;
      }
    }
  }
  return 0;
}

}  // namespace

void send_frame(const Frame& frame) {
  static std::mutex mutex;
  const auto bytes = encode(frame);
  const std::scoped_lock lock{mutex};
  for (std::string_view rest = bytes; !rest.empty();) {
    const auto size = retry_interrupted([&] { return ::write(1, rest.data(), rest.size()); });
    if (size < 0) {
      std::_Exit(1);
    }
    rest.remove_prefix(size);
  }
}

/// One command, whose events it turns into frames.
class Server::Job final : public CommandEvents {
 public:
  Job(Server& server, std::uint64_t id) : server_(server), id_(id) {}

  void started() override { send_frame({Kind::started, id_}); }

  void output(OutputStream stream, Bytes data, std::function<void()> taken) override {
    const auto index = static_cast<std::uint64_t>(stream);
    untaken_.at(index).push_back(std::move(taken));
    send_frame({Kind::output, id_, {index}, std::move(data)});
  }

  void finished(Result<Exit> exit) override {
    const bool killed = exit && exit->ending != Ending::killed && exit->exit_code == 128 + SIGKILL;
    if (killed && memory_kills() > memory_kills_) {
      exit->ending = Ending::out_of_memory;
    }
    send_frame(exit_frame(id_, exit));
    command.reset();
    server_.jobs_.erase(id_);
  }

  void on_taken(std::uint64_t stream) {
    auto& queue = untaken_.at(stream);
    const auto taken = std::move(queue.at(0));
    queue.pop_front();
    if (taken) {
      taken();
    }
  }

  std::shared_ptr<RunningCommand> command;

 private:
  Server& server_;
  std::uint64_t id_;
  std::uint64_t memory_kills_ = memory_kills();
  std::array<std::deque<std::function<void()>>, 2> untaken_;
};

void Server::take(const Frame& frame) {
  switch (frame.kind) {
    case Kind::pause:
      return answer(frame.id, link_->pause({}));
    case Kind::resume:
      return answer(frame.id, link_->resume({}));
    case Kind::measure_cpu: {
      const auto time = link_->cpu_time({});
      return send_frame(
          time ? Frame{Kind::answer, frame.id, {}, Bytes{std::to_string(time->count())}}
               : error_frame(Kind::answer, frame.id, time.error()));
    }
    case Kind::open_files:
      return open_files(frame.id);
    case Kind::run:
      return reactor_.post([this, frame] { run(frame); });
    default:
      return reactor_.post([this, frame] {
        frame.kind >= Kind::bridge_data ? bridges_.receive(frame) : control(frame);
      });
  }
}

void Server::open_files(std::uint64_t id) {
  const auto socket = link_->open_file_service({}).and_then(
      [this](Fd service) { return fd_channel(reactor_, std::move(service)); });
  reactor_.post([this, id, socket] {
    answer(id, socket.map([&](const auto& channel) { bridges_.open(id, channel); }));
  });
}

void Server::run(const Frame& frame) {
  const auto job = std::make_shared<Job>(*this, frame.id);
  auto command = link_->launch(launch_in(frame), job);
  if (!command) {
    return send_frame(error_frame(Kind::finished, frame.id, command.error()));
  }
  job->command = std::move(*command);
  jobs_.emplace(frame.id, job);
}

void Server::control(const Frame& frame) {
  const auto found = jobs_.find(frame.kind == Kind::input ? frame.numbers[0] : frame.id);
  if (found == jobs_.end()) {
    if (frame.kind == Kind::input) {
      answer(frame.id, fail(Errc::invalid_argument, "The command has finished"));
    }
    return;
  }
  auto& command = *found->second->command;
  switch (frame.kind) {
    case Kind::kill:
      return command.kill();
    case Kind::terminate:
      return command.terminate();
    case Kind::signal:
      return void(command.signal(static_cast<int>(frame.numbers[0])));
    case Kind::input:
      return command.write(frame.data, std::bind_front(answer, frame.id));
    case Kind::close_input:
      return command.close_stdin();
    case Kind::resize:
      return void(command.resize({static_cast<std::uint16_t>(frame.numbers[0]),
                                  static_cast<std::uint16_t>(frame.numbers[1])}));
    case Kind::output_taken:
      return found->second->on_taken(frame.numbers[0]);
    default:
      return;
  }
}

}  // namespace hutch::docker
