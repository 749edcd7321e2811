#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/posix/signal_reset.hpp>
#include <hutch/providers/monty/process.hpp>

namespace hutch::monty {
namespace {

constexpr std::size_t max_stderr_bytes = 2048;

// What the child needs. It shares the parent's memory, and may make system calls only.
struct ChildSetup {
  const char* program;
  int socket;
  int errors;
  pid_t parent;
  volatile int failure = 0;
};

bool arrange_descriptors(const ChildSetup& setup) {
  // The descriptors are first copied to 3 or above, because they may be among 0 to 2 if the host
  // program closed those.
  const int socket = ::fcntl(setup.socket, F_DUPFD, 3);
  const int errors = ::fcntl(setup.errors, F_DUPFD, 3);
  return ::dup2(socket, STDIN_FILENO) >= 0 && ::dup2(socket, STDOUT_FILENO) >= 0 &&
         ::dup2(errors, STDERR_FILENO) >= 0 && ::syscall(SYS_close_range, 3U, ~0U, 0U) == 0;
}

// A session of its own keeps a terminal's Ctrl-C away. The parent is checked after the death
// signal is set, since it may have been killed just before.
bool detach(const ChildSetup& setup) {
  const rlimit no_core{0, 0};
  return ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && ::getppid() == setup.parent &&
         ::setsid() >= 0 && ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::setrlimit(RLIMIT_CORE, &no_core) == 0 && ::chdir("/") == 0;
}

// When memory runs out, the kernel is to kill a worker and not the runtime.
void offer_to_oom_killer(pid_t worker) {
  std::ignore = write_kernel_file(fmt::format("/proc/{}/oom_score_adj", worker), "1000");
}

void restore_signals() {
  reset_signal_actions();
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

[[noreturn]] void become_worker(ChildSetup& setup) {
  if (detach(setup) && arrange_descriptors(setup)) {
    restore_signals();
    const std::array<char*, 1> no_variables{};
    ::execle(setup.program, "monty", "subprocess", nullptr, no_variables.data());
  }
  setup.failure = errno;
  ::_exit(127);
}

// posix_spawn cannot set a death signal, and fork takes longer the larger the host program is.
[[gnu::noinline]] pid_t launch(ChildSetup& setup) {
  const pid_t pid = ::vfork();
  if (pid == 0) {
    become_worker(setup);
  }
  return pid;
}

}  // namespace

Result<WorkerProcess> WorkerProcess::spawn(const std::filesystem::path& program) {
  const auto failure = [&](int number) {
    return system_failure(number, "Cannot start Monty's worker " + program.string());
  };
  WorkerProcess process;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return failure(errno);
  }
  process.socket_.reset(ends[0]);
  const Fd socket{ends[1]};
  // Stderr is read only after the worker's death, so writing to it must never block.
  if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    return failure(errno);
  }
  process.errors_.reset(ends[0]);
  const Fd errors{ends[1]};

  ChildSetup setup{program.c_str(), socket.get(), errors.get(), ::getpid()};
  const pid_t pid = launch(setup);
  if (pid < 0) {
    return failure(errno);
  }
  process.pidfd_.reset(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0U)));
  const int number = setup.failure != 0 ? setup.failure : process.pidfd_ ? 0 : errno;
  if (!process.pidfd_ && errno != ESRCH) {
    ::kill(pid, SIGKILL);
    retry_interrupted([&] { return ::waitpid(pid, nullptr, 0); });
  }
  if (number != 0) {
    return failure(number);
  }
  offer_to_oom_killer(pid);
  return process;
}

WorkerProcess::~WorkerProcess() {
  if (pidfd_) {
    kill();
    reap();
  }
}

void WorkerProcess::kill() const {
  ::syscall(SYS_pidfd_send_signal, pidfd_.get(), SIGKILL, nullptr, 0U);
}

Death WorkerProcess::reap() const {
  Death death;
  siginfo_t status{};
  if (retry_interrupted([&] { return ::waitid(P_PIDFD, pidfd_.get(), &status, WEXITED); }) == 0) {
    (status.si_code == CLD_EXITED ? death.exit_code : death.signal) = status.si_status;
  }
  std::array<char, max_stderr_bytes> words{};
  if (const auto size = ::read(errors_.get(), words.data(), words.size()); size > 0) {
    death.stderr_text.assign(words.data(), size);
  }
  return death;
}

}  // namespace hutch::monty
