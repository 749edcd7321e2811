#include <fcntl.h>
#include <sys/epoll.h>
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
#include <hutch/providers/monty/worker.hpp>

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

constexpr std::size_t read_bytes = std::size_t{64} << 10;
constexpr std::size_t max_untaken_bytes = std::size_t{256} << 10;

// The most requests for the host that one run may make. The worker sets no limit of its own.
constexpr std::size_t max_refusals = 1000;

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
  // When memory runs out, the kernel is to kill a worker and not the runtime.
  std::ignore = write_kernel_file(fmt::format("/proc/{}/oom_score_adj", pid), "1000");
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

Worker::Worker(WorkerProcess process, std::weak_ptr<WorkerEvents> pool)
    : process_(std::move(process)), pool_(std::move(pool)) {}

Result<void> Worker::watch(Reactor& reactor) {
  const auto on_socket = [weak = weak_from_this()](std::uint32_t events) {
    if (const auto self = weak.lock()) {
      self->on_socket(events);
    }
  };
  const auto on_exit = [weak = weak_from_this()](std::uint32_t) {
    if (const auto self = weak.lock()) {
      self->reap();
    }
  };
  const std::scoped_lock lock{mutex_};
  interest_ = EPOLLIN;
  HUTCH_LET(socket_watch, reactor.watch(process_.socket(), interest_, on_socket));
  HUTCH_LET(exit_watch, reactor.watch(process_.pidfd(), EPOLLIN, on_exit));
  socket_watch_ = std::move(socket_watch);
  exit_watch_ = std::move(exit_watch);
  return {};
}

void Worker::begin(std::shared_ptr<Run> run) {
  const std::scoped_lock lock{mutex_};
  outbox_ = run->request;
  run_ = std::move(run);
  flush();
}

std::shared_ptr<Run> Worker::run() const {
  const std::scoped_lock lock{mutex_};
  return run_;
}

void Worker::kill(const Run& run) {
  const std::scoped_lock lock{mutex_};
  if (run_.get() == &run) {
    unusable_ = true;
    process_.kill();
  }
}

bool Worker::unusable() const {
  const std::scoped_lock lock{mutex_};
  return unusable_;
}

void Worker::reap() {
  if (std::exchange(reaped_, true)) {
    return;
  }
  hang_up();
  const auto death = process_.reap();
  // What it said before it died is still in the socket, which takes no more after this.
  ::shutdown(process_.socket(), SHUT_RDWR);
  while (receive()) {
  }
  {
    const std::scoped_lock lock{mutex_};
    exit_watch_.reset();
  }
  if (const auto pool = pool_.lock()) {
    pool->died(*this, death, fault_);
  }
}

void Worker::on_socket(std::uint32_t events) {
  if ((events & (EPOLLHUP | EPOLLERR)) != 0) {
    return hang_up();
  }
  if ((events & EPOLLOUT) != 0) {
    const std::scoped_lock lock{mutex_};
    flush();
  }
  if ((events & EPOLLIN) != 0) {
    receive();
  }
}

// Reads once, and tells whether there may be more.
bool Worker::receive() {
  if (fault_) {
    return false;
  }
  std::array<char, read_bytes> buffer;
  const auto size = ::recv(process_.socket(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size <= 0) {
    if (size == 0 || errno != EAGAIN) {
      hang_up();
    }
    return false;
  }
  inbox_.append(buffer.data(), size);
  std::string_view rest = inbox_;
  const auto current = run();
  auto handled = handle_events(current, rest);
  deliver(current);
  inbox_.erase(0, inbox_.size() - rest.size());
  if (inbox_.empty() && inbox_.capacity() > 4 * read_bytes) {
    inbox_.shrink_to_fit();
  }
  if (!handled) {
    fault_ = std::move(handled.error());
    hang_up();
  }
  return handled.has_value();
}

Result<void> Worker::handle_events(const std::shared_ptr<Run>& run, std::string_view& bytes) {
  if (!run) {
    return fail(Errc::internal, "it spoke while it had nothing to run");
  }
  while (true) {
    HUTCH_LET(event, take_event(bytes));
    if (!event) {
      return {};
    }
    if (std::holds_alternative<Ready>(*event)) {
      proven_ = true;
      if (!std::exchange(run->begun, true) && run->report_start) {
        run->events->started();
      }
    } else if (!run->begun) {
      return fail(Errc::internal, "it does not speak the protocol of Monty " HUTCH_MONTY_VERSION);
    } else if (const auto* printed = std::get_if<Printed>(&*event)) {
      gather(run, *printed);
    } else if (auto* suspended = std::get_if<Suspended>(&*event)) {
      HUTCH_TRY(refuse(*run, std::move(suspended->refusal)));
    } else if (!bytes.empty()) {
      // Those bytes would otherwise pass for the output of another sandbox's command.
      return fail(Errc::internal, "it went on after the end of the run");
    } else if (const auto* completed = std::get_if<Completed>(&*event)) {
      end(run, *completed);
    } else {
      end(run, std::get<Failed>(std::move(*event)));
    }
  }
}

// Each line comes in a frame of its own. Those of one read go on as one chunk.
void Worker::gather(const std::shared_ptr<Run>& run, const Printed& printed) {
  if (printed.stream != output_stream_) {
    deliver(run);
    output_stream_ = printed.stream;
  }
  output_ += printed.text;
}

void Worker::deliver(const std::shared_ptr<Run>& run) {
  const auto size = output_.size();
  if (size == 0) {
    return;
  }
  const auto pace = [weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      const std::scoped_lock lock{self->mutex_};
      self->update_interest();
    }
  };
  run->untaken += size;
  pace();
  // The run holds the events, which hold this callback.
  const auto taken = [weak = std::weak_ptr{run}, size, pace] {
    if (const auto owner = weak.lock()) {
      owner->untaken -= size;
      pace();
    }
  };
  run->events->output(output_stream_, Bytes{std::exchange(output_, {})}, taken);
}

Result<void> Worker::refuse(Run& run, std::string refusal) {
  const std::scoped_lock lock{mutex_};
  if (!outbox_.empty() || run.refusals > max_refusals) {
    return fail(Errc::internal, "it went on without waiting for an answer");
  }
  outbox_ = ++run.refusals <= max_refusals
                ? std::move(refusal)
                : encode_abort(fmt::format("more than {} attempts to use the host or an undefined "
                                           "name",
                                           max_refusals));
  flush();
  return {};
}

void Worker::end(const std::shared_ptr<Run>& run, std::variant<Completed, Failed> how) {
  deliver(run);
  {
    const std::scoped_lock lock{mutex_};
    run_.reset();
    update_interest();
  }
  if (const auto pool = pool_.lock()) {
    pool->ended(*this, run, std::move(how));
  }
}

void Worker::hang_up() {
  const std::scoped_lock lock{mutex_};
  unusable_ = true;
  socket_watch_.reset();
  process_.kill();
}

void Worker::flush() {
  const auto sent =
      ::send(process_.socket(), outbox_.data(), outbox_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0) {
    outbox_.erase(0, sent);
  } else if (errno != EAGAIN) {
    outbox_.clear();
    unusable_ = true;
    process_.kill();
  }
  update_interest();
}

void Worker::update_interest() {
  const bool slow_reader = run_ && run_->untaken > max_untaken_bytes;
  const std::uint32_t interest = (slow_reader ? 0U : EPOLLIN) | (outbox_.empty() ? 0U : EPOLLOUT);
  if (std::exchange(interest_, interest) != interest) {
    socket_watch_.modify(interest);
  }
}

}  // namespace hutch::monty
