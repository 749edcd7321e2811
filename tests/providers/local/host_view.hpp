#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <vector>

// What /proc on the host says of the test program and its sandboxes.

namespace hutch::test {

/// A line of /proc/PID/status, without its name. Empty if the process is gone.
inline std::string status_of(pid_t pid, const std::string& field) {
  std::ifstream status{"/proc/" + std::to_string(pid) + "/status"};
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field + ":\t")) {
      return line.substr(field.size() + 2);
    }
  }
  return {};
}

/// This program's descendants, zombies included, that have the name, or all if it is empty.
inline std::vector<pid_t> descendants(const std::string& name = {}) {
  std::map<pid_t, pid_t> parents;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc"}) {
    if (const pid_t pid = std::atoi(entry.path().filename().c_str()); pid > 0) {
      parents[pid] = std::atoi(status_of(pid, "PPid").c_str());
    }
  }
  std::vector<pid_t> found;
  for (const auto& [pid, parent] : parents) {
    pid_t ancestor = parent;
    while (ancestor != ::getpid() && parents.contains(ancestor)) {
      ancestor = parents.at(ancestor);
    }
    if (ancestor == ::getpid() && (name.empty() || status_of(pid, "Name") == name)) {
      found.push_back(pid);
    }
  }
  return found;
}

inline std::ptrdiff_t count_entries(const std::filesystem::path& directory) {
  return std::distance(std::filesystem::directory_iterator{directory}, {});
}

}  // namespace hutch::test
