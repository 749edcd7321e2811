#include <fcntl.h>
#include <semaphore.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

#include <hutch/frontends/cli/interrupts.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/signal_block.hpp>

namespace hutch::cli {
namespace {

constexpr std::array caught_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};

// A signal handler can reach only globals.
std::atomic<int> first_signal{0};
std::atomic<bool> signalled{false};
std::atomic<int> fd_being_written{-1};
sem_t wake_watcher;

void on_signal(int number) {
  const int saved = errno;
  end_by_signal(number);
  signalled = true;
  if (const int fd = fd_being_written; fd >= 0) {
    const Fd null{::open("/dev/null", O_WRONLY | O_CLOEXEC)};
    ::dup2(null.get(), fd);
  }
  sem_post(&wake_watcher);
  errno = saved;
}

void replace_handlers(void (*from)(int), void (*to)(int)) {
  for (const int number : caught_signals) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == from) {
      action.sa_handler = to;
      action.sa_flags = SA_RESTART;
      sigaction(number, &action, nullptr);
    }
  }
}

}  // namespace

Interrupts::Interrupts() {
  sem_init(&wake_watcher, 0, 0);
  signalled = false;
  replace_handlers(SIG_DFL, on_signal);
  const SignalBlock inherited;
  watcher_ = std::thread{[this] {
    retry_interrupted([] { return sem_wait(&wake_watcher); });
    if (signalled) {
      stop_.request_stop();
    }
  }};
}

Interrupts::~Interrupts() {
  replace_handlers(on_signal, SIG_DFL);
  sem_post(&wake_watcher);
  watcher_.join();
}

void Interrupts::wait() const {
  std::atomic<bool> stopped{false};
  const std::stop_callback wake{token(), [&] {
                                  stopped = true;
                                  stopped.notify_one();
                                }};
  stopped.wait(false);
}

int ending_signal() {
  return first_signal;
}

void end_by_signal(int number) {
  int none = 0;
  first_signal.compare_exchange_strong(none, number);
}

void forget_ending_signal() {
  first_signal = 0;
}

InterruptibleWrite::InterruptibleWrite(int fd) {
  fd_being_written = fd;
}

InterruptibleWrite::~InterruptibleWrite() {
  fd_being_written = -1;
}

}  // namespace hutch::cli
