#include <dirent.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <memory>
#include <optional>
#include <string>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/guest/program/process_table.hpp>

namespace hutch::guest {
namespace {

using Line = std::array<char, 1024>;

bool read_line(const std::string& path, Line& line) {
  const Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  return file && ::read(file.get(), line.data(), line.size() - 1) > 0;
}

std::optional<Process> read_process(const std::string& directory, pid_t pid) {
  Line line{};
  if (!read_line(directory + '/' + std::to_string(pid) + "/stat", line)) {
    return std::nullopt;
  }
  // The name in parentheses may hold anything, parentheses included.
  const char* fields = std::strrchr(line.data(), ')');
  Process process{.pid = pid};
  if (fields == nullptr ||
      std::sscanf(fields, ") %c %d %d %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %ld",
                  &process.state, &process.parent, &process.group, &process.session,
                  &process.threads) != 5) {
    return std::nullopt;
  }
  return process;
}

template <class OnId>
void for_each_id(const std::string& path, const OnId& on_id) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory{::opendir(path.c_str()), ::closedir};
  while (const dirent* entry = directory ? ::readdir(directory.get()) : nullptr) {
    if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9') {
      on_id(std::atoi(entry->d_name));
    }
  }
}

// The processes of /proc, or the threads of a task directory.
std::vector<Process> read_processes(const std::string& path) {
  std::vector<Process> processes;
  for_each_id(path, [&](pid_t pid) {
    if (const auto process = read_process(path, pid)) {
      processes.push_back(*process);
    }
  });
  return processes;
}

pid_t branch_of(const Process& process, const std::vector<Process>& all, pid_t self) {
  const Process* ancestor = &process;
  // The list was not read in one instant, so a reused pid could close a cycle.
  for (std::size_t steps = 0; ancestor != nullptr && steps < all.size(); ++steps) {
    if (ancestor->branch != 0) {
      return ancestor->branch;
    }
    if (ancestor->parent == self) {
      return ancestor->pid;
    }
    ancestor = find_process(all, ancestor->parent);
  }
  return 0;
}

}  // namespace

std::vector<Process> list_descendants() {
  auto processes = read_processes("/proc");
  std::ranges::sort(processes, {}, &Process::pid);
  const pid_t self = ::getpid();
  for (auto& process : processes) {
    process.branch = branch_of(process, processes, self);
  }
  std::erase_if(processes, [](const Process& process) { return process.branch == 0; });
  return processes;
}

std::vector<pid_t> list_ids(const std::string& directory) {
  std::vector<pid_t> ids;
  for_each_id(directory, [&](pid_t id) { ids.push_back(id); });
  return ids;
}

bool has_exited(pid_t thread) {
  const auto found = read_process("/proc", thread);
  return !found || found->state == 'Z' || found->state == 'X';
}

std::uint64_t cpu_nanoseconds(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &time) != 0) {
    return 0;
  }
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

pid_t last_pid() {
  Line line{};
  const char* field = read_line("/proc/loadavg", line) ? std::strrchr(line.data(), ' ') : nullptr;
  return field != nullptr ? std::atoi(field) : 0;
}

const Process* find_process(const std::vector<Process>& processes, pid_t pid) {
  const auto found = std::ranges::lower_bound(processes, pid, {}, &Process::pid);
  return found != processes.end() && found->pid == pid ? &*found : nullptr;
}

bool all_threads_in(const Process& process, std::string_view states) {
  const auto matches = [&](const Process& thread) {
    return states.find(thread.state) != std::string_view::npos;
  };
  if (!matches(process)) {
    return false;
  }
  return process.threads <= 1 ||
         std::ranges::all_of(read_processes("/proc/" + std::to_string(process.pid) + "/task"),
                             matches);
}

bool kill_process(const Process& process) {
  // Each command has sessions of its own, and a group never spans two. Only one that has yet to
  // call setsid shares the guest's.
  if (process.group > 1 && process.session != ::getsid(0)) {
    ::kill(-process.group, SIGKILL);
  }
  return ::kill(process.pid, SIGKILL) == 0 || errno != EPERM;
}

void end_descendants() {
  while (true) {
    pid_t reaped = 0;
    do {
      reaped = ::waitpid(-1, nullptr, WNOHANG | __WALL);
    } while (reaped > 0);
    if (reaped < 0 || std::ranges::count_if(list_descendants(), kill_process) == 0) {
      return;
    }
    ::usleep(200);
  }
}

}  // namespace hutch::guest
