#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/reactor.hpp>
#include <hutch/providers/commands.hpp>
#include <hutch/providers/monty/protocol.hpp>

namespace hutch::monty {

/// How a worker process ended. Its status is lost if the host program reaps all its children.
struct Death {
  std::optional<int> exit_code{};
  std::optional<int> signal{};
  /// The start of what it wrote to stderr.
  std::string stderr_text{};
};

/// The one owner of a worker process, which it kills and reaps.
class WorkerProcess {
 public:
  /// Call it with signals blocked. The kernel kills the worker when the calling thread ends.
  static Result<WorkerProcess> spawn(const std::filesystem::path& program);

  WorkerProcess(WorkerProcess&&) = default;
  ~WorkerProcess();

  /// The other end of its stdin and stdout.
  int socket() const { return socket_.get(); }

  /// Becomes readable when it has ended.
  int pidfd() const { return pidfd_.get(); }

  void kill() const;

  /// Waits for its end.
  Death reap() const;

 private:
  WorkerProcess() = default;

  Fd pidfd_;
  Fd socket_;
  Fd errors_;
};

/// One sandbox's part in the pool, from a start to the next stop. The pool's lock guards it.
struct Share {
  bool closed = false;
  /// Its runs that have a worker.
  std::size_t busy = 0;
  /// Its runs whose last event is still to come.
  std::size_t unfinished = 0;
};

/// One command, from the queue to its last event.
struct Run {
  /// From `encode_run`.
  std::string request{};
  std::shared_ptr<CommandEvents> events{};
  bool report_start = false;
  std::shared_ptr<Share> share{};

  std::atomic<bool> killed = false;
  /// Bytes of output that the command's reader has yet to take.
  std::atomic<std::size_t> untaken = 0;

  // The reactor's thread alone uses the rest.
  /// Whether a worker has answered. Until then none of the code has run, and another may take it.
  bool begun = false;
  bool retried = false;
  std::size_t refusals = 0;

  void print(OutputStream stream, std::string text) const {
    if (!text.empty()) {
      events->output(stream, Bytes{std::move(text)}, {});
    }
  }
};

class Worker;

/// What a worker tells its pool, on the reactor's thread and with no lock held.
class WorkerEvents {
 public:
  virtual ~WorkerEvents() = default;

  /// The run has ended. The worker can take another, unless it is `unusable`.
  virtual void ended(Worker& worker, const std::shared_ptr<Run>& run,
                     std::variant<Completed, Failed> end) = 0;

  /// The process is gone. `fault` says why it was killed, if it broke the protocol.
  virtual void died(Worker& worker, const Death& death, const std::optional<Error>& fault) = 0;
};

/// Talks to one worker process, about one run at a time. The public members are thread-safe.
class Worker : public std::enable_shared_from_this<Worker> {
 public:
  Worker(WorkerProcess process, std::weak_ptr<WorkerEvents> pool);

  Result<void> watch(Reactor& reactor);

  /// Sends the request from the calling thread, which saves the reactor a wake-up.
  void begin(std::shared_ptr<Run> run);

  std::shared_ptr<Run> run() const;

  /// Kills the process, if it is still busy with `run`.
  void kill(const Run& run);

  /// Kills the process, waits for it and reports its death. For the reactor's thread.
  void reap();

  /// Whether it has been killed, or has hung up.
  bool unusable() const;

  /// Whether it has ever answered. For the reactor's thread.
  bool proven() const { return proven_; }

 private:
  void on_socket(std::uint32_t events);
  bool receive();
  Result<void> handle_events(const std::shared_ptr<Run>& run, std::string_view& bytes);
  void gather(const std::shared_ptr<Run>& run, const Printed& printed);
  void deliver(const std::shared_ptr<Run>& run);
  Result<void> refuse(Run& run, std::string refusal);
  void end(const std::shared_ptr<Run>& run, std::variant<Completed, Failed> how);
  void hang_up();

  // These need the lock.
  void flush();
  void update_interest();

  const WorkerProcess process_;
  const std::weak_ptr<WorkerEvents> pool_;

  mutable std::mutex mutex_;
  Reactor::Watch socket_watch_;
  Reactor::Watch exit_watch_;
  std::uint32_t interest_ = 0;
  std::shared_ptr<Run> run_;
  std::string outbox_;
  bool unusable_ = false;

  // The reactor's thread alone uses the rest.
  std::string inbox_;
  std::string output_;
  OutputStream output_stream_ = OutputStream::out;
  std::optional<Error> fault_;
  bool proven_ = false;
  bool reaped_ = false;
};

}  // namespace hutch::monty
