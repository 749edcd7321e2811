#include <csignal>
#include <utility>

#include <hutch/providers/parts/guest/program/pauser.hpp>

namespace hutch::guest {

bool Pauser::is_halted(const Process& process) const {
  // A process that waits in the kernel, as in vfork, stops before it runs any more code of its own.
  return all_threads_in(process, signalled_.contains(process.pid) ? "TtZXD" : "TtZX");
}

bool Pauser::advance(const std::vector<Process>& processes) {
  std::set<pid_t> running;
  for (const auto& process : processes) {
    if (!is_halted(process)) {
      running.insert(process.pid);
    }
  }
  for (const auto& process : processes) {
    if (running.contains(process.pid) && !running.contains(process.parent)) {
      ::kill(process.pid, SIGSTOP);
      if (signalled_.insert(process.pid).second) {
        order_.push_back(process.pid);
      }
    }
  }
  // Two lists in a row must show nothing running, since one can miss a child that was forked while
  // it was read.
  return std::exchange(was_quiet_, running.empty()) && running.empty();
}

void Pauser::resume(const std::vector<Process>& processes) {
  for (auto pid = order_.rbegin(); pid != order_.rend(); ++pid) {
    if (find_process(processes, *pid) != nullptr) {
      ::kill(*pid, SIGCONT);
    }
  }
  *this = {};
}

}  // namespace hutch::guest
