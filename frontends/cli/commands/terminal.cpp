#include <semaphore.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>

#include <hutch/frontends/cli/commands/terminal.hpp>
#include <hutch/platform/posix/signal_block.hpp>

namespace hutch::cli {
namespace {

/// A semaphore is one of the few things that a signal handler may touch.
sem_t size_changed;

void handle_resize(void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGWINCH, &action, nullptr);
}

}  // namespace

std::optional<TerminalSize> terminal_size() {
  winsize size{};
  if (::ioctl(STDIN_FILENO, TIOCGWINSZ, &size) != 0) {
    return std::nullopt;
  }
  return size.ws_col > 0 && size.ws_row > 0 ? TerminalSize{size.ws_col, size.ws_row}
                                            : TerminalSize{};
}

RawTerminal::RawTerminal(std::function<void(TerminalSize)> resized) {
  ::tcgetattr(STDIN_FILENO, &before_);
  auto raw = before_;
  ::cfmakeraw(&raw);
  ::tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);

  // It starts at 1, for a change that came while the command was starting.
  ::sem_init(&size_changed, 0, 1);
  handle_resize([](int /*signal*/) { ::sem_post(&size_changed); });
  const SignalBlock inherited;
  watcher_ = std::jthread{[resized = std::move(resized)](const std::stop_token& stop) {
    const std::stop_callback wake{stop, [] { ::sem_post(&size_changed); }};
    while (::sem_wait(&size_changed), !stop.stop_requested()) {
      resized(terminal_size().value_or(TerminalSize{}));
    }
  }};
}

RawTerminal::~RawTerminal() {
  handle_resize(SIG_DFL);
  ::tcsetattr(STDIN_FILENO, TCSADRAIN, &before_);
}

}  // namespace hutch::cli
