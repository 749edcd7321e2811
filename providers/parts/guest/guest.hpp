#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/platform/posix/child_process.hpp>
#include <hutch/providers/parts/file_service/client.hpp>
#include <hutch/providers/parts/guest/link.hpp>
#include <hutch/providers/parts/network/ports.hpp>
#include <hutch/providers/provider.hpp>

namespace hutch::guest {

/// A program that confines the guest, and is given the guest's command line after its own.
struct Wrapper {
  std::vector<std::string> arguments{};
  /// As `SpawnOptions::prepare`.
  std::function<int()> prepare{};
  /// Turn its failing to start, and what it printed before it gave up, into errors.
  std::function<Failure(const SpawnFailure&)> explain_failure{};
  std::function<Failure(std::string_view complaint)> explain_complaint{};
};

struct GuestOptions {
  /// Without one, the guest and its commands run on the host as they are.
  std::optional<Wrapper> wrapper{};
  CommandDefaults commands{};
  /// The RLIMIT_NPROC of commands.
  std::uint64_t max_processes = no_limit;
  /// The cgroup files that commands join.
  std::vector<int> cgroups{};
};

/// One run of a guest that is a child of this program. Its calls block.
class Guest {
 public:
  /// Returns once it is ready for commands.
  static Result<std::unique_ptr<Guest>> start(const Step& step, GuestOptions options);

  Guest(Services& services, ChildProcess child, std::shared_ptr<GuestLink> link, pid_t pid);
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;
  ~Guest();

  const std::shared_ptr<GuestLink>& link() const { return link_; }

  /// Its commands, files, ports and CPU time.
  Connection connection() const;

  /// Connects to its loopback.
  Dialer dialer() const;

  /// Its process id on the host.
  pid_t pid() const { return pid_; }

  /// Returns once every process is gone and every command has finished.
  Result<void> stop(const std::stop_token& stop);

 private:
  bool wait_for(Duration limit);

  ChildProcess child_;
  std::shared_ptr<GuestLink> link_;
  pid_t pid_;
  std::shared_ptr<ClosableFileSystem> files_;
  std::shared_ptr<ClosablePorts> ports_;
};

}  // namespace hutch::guest
