#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/reactor.hpp>
#include <hutch/providers/docker/demux.hpp>
#include <hutch/providers/docker/wire/bridge.hpp>

namespace hutch::docker {

/// The runtime's end of one agent in a container. It trusts nothing that the agent sends. Every
/// public member is thread-safe; the state belongs to the reactor's thread.
class AgentLink final : public CommandRunner, public std::enable_shared_from_this<AgentLink> {
 public:
  /// `stream` is attached to the agent's stdin and output.
  AgentLink(Reactor& reactor, std::shared_ptr<Channel> stream);

  // These block until the agent has answered or `stop` is requested.

  /// Gives the agent the defaults, and returns the working directory. From then on `report_lost`
  /// is called if the stream ends without `close`.
  /// The `argv` of `defaults` lists where the host's directories are mounted.
  Result<std::string> start(const Command& defaults, std::function<void(std::string)> report_lost,
                            const std::stop_token& stop);
  Result<void> pause(const std::stop_token& stop);
  Result<void> resume(const std::stop_token& stop);
  Result<std::chrono::nanoseconds> cpu_time(const std::stop_token& stop);
  Result<Fd> open_file_service(const std::stop_token& stop);

  /// Looks a user up in the container. The answer is empty if the agent is that user already.
  /// Otherwise it is the account's home, a NUL, and text that changes whenever its ids do.
  Result<std::string> find_user(const std::string& user, const std::stop_token& stop);

  /// Runs a command as the agent's own user, whatever its `user` says.
  Result<std::shared_ptr<RunningCommand>> launch(Launch launch,
                                                 std::shared_ptr<CommandEvents> events) override;

  /// Ends the stream, and with it the agent and every call.
  void close();

 private:
  class Remote;

  struct Running {
    std::shared_ptr<CommandEvents> events{};
    std::size_t untaken = 0;
  };

  /// Runs `task` on the reactor.
  void post(std::function<void()> task);
  Result<Bytes> await(Frame frame, const std::stop_token& stop, std::function<void()> then = {});

  void call(const Frame& frame, Done<Bytes> done);
  void send(const Frame& frame);
  void flush();
  void read();
  Result<void> take(std::string_view bytes);
  Result<void> dispatch(const Frame& frame);
  Result<void> on_output(const Frame& frame, Running& command);
  void end(const Error& reason);

  Reactor& reactor_;
  std::shared_ptr<Channel> stream_;
  std::atomic<std::uint64_t> last_id_ = 0;
  std::atomic<bool> ended_ = false;

  Error ending_;
  std::function<void(std::string)> report_lost_;
  Demux demux_;
  FrameReader reader_;
  /// The beginning of what the agent or the engine said on stderr.
  std::string stderr_text_;
  std::string unsent_;
  bool sending_ = false;
  std::map<std::uint64_t, Running> commands_;
  std::map<std::uint64_t, Done<Bytes>> calls_;
  Bridges bridges_;
};

}  // namespace hutch::docker
