#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <string>
#include <utility>

#include <hutch/providers/parts/guest/program/freezer.hpp>
#include <hutch/providers/parts/guest/program/process_table.hpp>

namespace hutch::guest {
namespace {

using namespace std::chrono_literals;

// A command cannot be traced between its fork and its exec, and should not die of that.
constexpr BootTime untraceable_grace = 200ms;

// How long commands may outrun the rounds, by forking or by starving the guest.
constexpr BootTime chase_limit = 2s;

// One quiet round can miss a thread that takes over its process's id by an exec.
constexpr int rounds_to_settle = 2;

bool has_namespace() {
  return ::getpid() == 1;
}

bool trace(decltype(PTRACE_SEIZE) request, pid_t thread, long data = 0) {
  return ::ptrace(request, thread, nullptr, data) == 0;
}

}  // namespace

bool Freezer::settled() const {
  return quiet_rounds_ >= rounds_to_settle;
}

void Freezer::advance(BootTime deadline) {
  if (std::exchange(deadline_, deadline) != deadline || !began_) {
    began_ = boot_time();
    quiet_rounds_ = 0;
  }
  if (settled()) {
    return;
  }
  if (!restless_since_) {
    restless_since_ = boot_time();
  }
  Round round;
  const pid_t newest = last_pid();
  for (const pid_t process : list_processes()) {
    const auto threads = list_ids("/proc/" + std::to_string(process) + "/task");
    round.changed = round.changed || threads.empty();
    for (const pid_t thread : threads) {
      seize(process, thread, round);
      if (round.changed && kill_all_if_overdue()) {
        return;
      }
    }
  }
  // A process that keeps forking and exiting can be missing from every list, and all are if /proc
  // cannot be read.
  round.changed = round.changed || (has_namespace() && (newest == 0 || last_pid() != newest));
  quiet_rounds_ = round.changed || round.waiting ? 0 : quiet_rounds_ + 1;
  if (round.changed) {
    kill_all_if_overdue();
  } else {
    restless_since_.reset();
  }
}

std::vector<pid_t> Freezer::list_processes() const {
  std::vector<pid_t> processes;
  if (has_namespace()) {
    processes = list_ids("/proc");
  } else {
    for (const auto& process : list_descendants()) {
      processes.push_back(process.pid);
    }
  }
  std::erase_if(processes, [&](pid_t pid) { return pid == 1 || is_helper_(pid); });
  return processes;
}

void Freezer::seize(pid_t process, pid_t thread, Round& round) const {
  // Only its tracer may interrupt a thread.
  if (trace(PTRACE_INTERRUPT, thread)) {
    round.waiting = round.waiting || (!held_.contains(thread) && !has_exited(thread));
    return;
  }
  if (trace(PTRACE_SEIZE, thread)) {
    trace(PTRACE_INTERRUPT, thread);
  } else if (errno == EPERM && has_exited(thread)) {
    return;
  } else if (errno == EPERM && boot_time() - *began_ > untraceable_grace) {
    // The thread has a tracer already, or is not dumpable. Once killed, it may linger in the
    // kernel.
    ::kill(process, SIGKILL);
    round.waiting = true;
    return;
  }
  round.changed = true;
}

bool Freezer::kill_all_if_overdue() {
  if (!has_namespace() || boot_time() - *restless_since_ < chase_limit) {
    return false;
  }
  // No fork can escape this signal. It kills the guest's helpers too, and the runtime starts
  // others.
  ::kill(-1, SIGKILL);
  restless_since_.reset();
  quiet_rounds_ = 0;
  return true;
}

bool Freezer::on_status(pid_t thread, int status) {
  held_.erase(thread);
  unsigned long message = 0;
  if (!WIFSTOPPED(status) || ::ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &message) != 0) {
    return false;
  }
  const int signal = status >> 16 == PTRACE_EVENT_STOP ? 0 : WSTOPSIG(status);
  if (engaged()) {
    held_[thread] = signal;
  } else {
    // The thread was in the kernel for as long as the freeze lasted.
    trace(PTRACE_DETACH, thread, signal);
  }
  return true;
}

void Freezer::thaw() {
  for (const auto& [thread, signal] : std::exchange(held_, {})) {
    trace(PTRACE_DETACH, thread, signal);
  }
  began_.reset();
  restless_since_.reset();
  quiet_rounds_ = 0;
}

}  // namespace hutch::guest
