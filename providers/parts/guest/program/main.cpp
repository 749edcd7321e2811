// hutch-guest: the resident program of a sandbox. Its one argument is `confined` if it is PID 1 of
// a sandbox's namespaces, and otherwise `unconfined`.

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <string_view>

#include <hutch/providers/parts/guest/packets.hpp>
#include <hutch/providers/parts/guest/program/overseer.hpp>
#include <hutch/providers/parts/guest/program/process_table.hpp>

namespace hutch::guest {
namespace {

// Written at build time by filter/make_filter.cpp.
sock_filter filter[] = {
#include "filter.inc"
};

// Until it is ready, the guest's stderr goes into the runtime's error message.
void require(bool succeeded, const char* step) {
  if (!succeeded) {
    std::perror(step);
    std::_Exit(1);
  }
}

// A kernel that takes filters gets as far as reading this one, which is not there.
void check_seccomp() {
  require(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, nullptr) != 0 && errno == EFAULT,
          "hutch-guest: the kernel takes no seccomp filter");
}

void load_filter() {
  const sock_fprog program{.len = std::size(filter), .filter = filter};
  require(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "hutch-guest: cannot load the seccomp filter");
}

// With every signal blocked, only SIGKILL and SIGSTOP touch a subreaper, and nothing from inside
// the namespace touches PID 1.
Fd take_over_signals() {
  sigset_t signals;
  sigfillset(&signals);
  ::sigprocmask(SIG_SETMASK, &signals, nullptr);
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigaddset(&signals, SIGHUP);
  Fd descriptor{::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
  require(static_cast<bool>(descriptor), "hutch-guest: cannot make a signalfd");
  return descriptor;
}

void silence_streams() {
  const Fd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  for (int stream = 0; stream < 3; ++stream) {
    require(::dup2(null.get(), stream) == stream, "hutch-guest: cannot open /dev/null");
  }
}

void run(bool confined) {
  ::prctl(PR_SET_NAME, "hutch-guest");
  ::closefrom(control_descriptor + 1);
  OomRank oom_rank;
  // Subreapers inherit this. It keeps commands from tracing them or opening their descriptors.
  require(::prctl(PR_SET_DUMPABLE, 0) == 0 && ::prctl(PR_SET_CHILD_SUBREAPER, 1) == 0,
          "hutch-guest: prctl");
  require(::fcntl(control_descriptor, F_SETFD, FD_CLOEXEC) == 0, "hutch-guest: no socket");
  ::umask(022);
  Fd signals = take_over_signals();
  if (confined) {
    check_seccomp();
  }
  silence_streams();
  // The kernel compiles the filter while the runtime prepares its first command. No request is
  // read until then.
  send_packet(control_descriptor, encode(Ready{}));
  if (confined) {
    load_filter();
  }
  oversee(Fd{control_descriptor}, std::move(signals), std::move(oom_rank));
  // In a PID namespace, the kernel kills the remaining processes itself when PID 1 exits.
  if (::getpid() != 1) {
    end_descendants();
  }
}

}  // namespace
}  // namespace hutch::guest

int main(int count, char** arguments) {
  hutch::guest::run(count != 2 || std::string_view{arguments[1]} != "unconfined");
}
