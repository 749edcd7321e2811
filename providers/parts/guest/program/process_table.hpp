#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hutch::guest {

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  /// The first thread's, as a letter from /proc.
  char state = '?';
  long threads = 0;
  /// The caller's child that it descends from, or is.
  pid_t branch = 0;
};

/// The calling process's descendants, by pid. One that is made or orphaned meanwhile may be missed.
std::vector<Process> list_descendants();

/// The numbered entries of /proc, or of a process's task directory.
std::vector<pid_t> list_ids(const std::string& directory);

/// Whether the thread has exited, reaped or not.
bool has_exited(pid_t thread);

/// The CPU time that a process's threads have used, or zero if it is gone.
std::uint64_t cpu_nanoseconds(pid_t pid);

/// The pid that this namespace gave out last.
pid_t last_pid();

/// The process with that pid in such a list, if any.
const Process* find_process(const std::vector<Process>& processes, pid_t pid);

/// Whether each of its threads is in one of `states`.
bool all_threads_in(const Process& process, std::string_view states);

/// Kills a descendant along with its process group, which no fork can outrun. Says whether it may.
bool kill_process(const Process& process);

/// Kills and reaps every descendant that this process may signal.
void end_descendants();

}  // namespace hutch::guest
