#pragma once

#include <stop_token>
#include <thread>

namespace hutch::cli {

/// While it lives, SIGINT, SIGTERM, SIGHUP and SIGQUIT request a stop instead of ending the
/// program, so that it can clean up. A signal that was ignored, as under nohup, stays ignored.
/// There is one at a time, made on the main thread.
class Interrupts {
 public:
  Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts();

  /// Its callbacks run on an ordinary thread, not in a signal handler.
  std::stop_token token() const { return stop_.get_token(); }

  /// Waits for a signal.
  void wait() const;

 private:
  std::stop_source stop_;
  std::thread watcher_;
};

/// The first signal that `Interrupts` caught, or 0. When the subcommand has returned, the program
/// dies of it without a word, as shells expect.
int ending_signal();

/// Makes `number` the ending signal, unless there is one.
void end_by_signal(int number);

/// Forgets the ending signal, for a server that a signal stops in good order.
void forget_ending_signal();

/// While it lives, a signal points the descriptor at /dev/null, so that a reader that has stalled
/// cannot keep the program from ending.
class InterruptibleWrite {
 public:
  explicit InterruptibleWrite(int fd);
  InterruptibleWrite(const InterruptibleWrite&) = delete;
  InterruptibleWrite& operator=(const InterruptibleWrite&) = delete;
  ~InterruptibleWrite();
};

}  // namespace hutch::cli
