#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>
#include <vector>

#include <harness/usage.hpp>

namespace hutch::bench {
namespace {

constexpr std::uint64_t kibibyte = 1024;

Result<std::uint64_t> field(const std::string& file, std::string_view label,
                            std::uint64_t unit = 1) {
  std::ifstream lines{file};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(label)) {
      return std::stoull(line.substr(label.size())) * unit;
    }
  }
  return fail(Errc::not_found, "{} has no {}", file, label);
}

std::string status_of(const std::string& process) {
  return "/proc/" + process + "/status";
}

std::vector<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc"}) {
    const std::string name = entry.path().filename();
    if (name.find_first_not_of("0123456789") != std::string::npos) {
      continue;
    }
    if (const auto parent = field(status_of(name), "PPid:")) {
      children.emplace(static_cast<pid_t>(*parent), std::stoi(name));
    }
  }
  std::vector<pid_t> family{::getpid()};
  for (std::size_t index = 0; index < family.size(); ++index) {
    for (auto [child, end] = children.equal_range(family[index]); child != end; ++child) {
      family.push_back(child->second);
    }
  }
  family.erase(family.begin());
  return family;
}

Seconds cpu_time_of(const std::vector<pid_t>& processes) {
  Seconds total{};
  for (const pid_t pid : processes) {
    clockid_t clock{};
    if (timespec time{};
        clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0) {
      total += std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
    }
  }
  return total;
}

}  // namespace

Result<std::uint64_t> resident_bytes(const std::string& process) {
  return field(status_of(process), "VmRSS:", kibibyte);
}

Result<std::uint64_t> peak_resident_bytes(const std::string& process) {
  return field(status_of(process), "VmHWM:", kibibyte);
}

Result<std::uint64_t> thread_count(const std::string& process) {
  return field(status_of(process), "Threads:");
}

Result<std::uint64_t> available_bytes() {
  return field("/proc/meminfo", "MemAvailable:", kibibyte);
}

Seconds cpu_time_during(Seconds sleep) {
  // This process is read last and then first, to leave out the cost of reading the others.
  const auto others = descendants();
  const auto others_before = cpu_time_of(others);
  const auto own_before = cpu_time_of({::getpid()});
  std::this_thread::sleep_for(sleep);
  const auto own = cpu_time_of({::getpid()}) - own_before;
  return own + cpu_time_of(others) - others_before;
}

}  // namespace hutch::bench
