#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>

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

}  // namespace hutch::monty
