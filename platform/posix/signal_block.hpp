#pragma once

#include <csignal>
#include <initializer_list>

namespace hutch {

/// Blocks asynchronous signals in this thread while it lives. Threads started meanwhile inherit
/// that, so they never run the host program's handlers, and a write of theirs to a closed pipe
/// gives EPIPE instead of SIGPIPE.
class SignalBlock {
 public:
  SignalBlock() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
      sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_);
  }
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;
  ~SignalBlock() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace hutch
