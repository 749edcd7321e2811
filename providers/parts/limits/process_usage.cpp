#include <unistd.h>

#include <fmt/core.h>

#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/limits/process_usage.hpp>

namespace hutch {
namespace {

namespace fs = std::filesystem;

struct ProcessFigures {
  std::optional<std::uint64_t> session{};
  /// Its own and those of the children that it has waited for.
  std::uint64_t ticks = 0;
  std::uint64_t threads = 0;
  std::uint64_t resident_pages = 0;
};

std::optional<ProcessFigures> read_figures(const fs::path& process) {
  // The name is in parentheses and may hold anything, parentheses too.
  const auto text = read_kernel_file(process / "stat").value_or("");
  const auto close = text.rfind(')');
  if (close == std::string::npos) {
    return std::nullopt;
  }
  const auto fields = split_fields(std::string_view{text}.substr(close + 1));
  // Numbered as in proc(5), where the first after the name is 3.
  const auto field = [&](std::size_t number) {
    return number - 3 < fields.size() ? leading_number(fields[number - 3]).value_or(0) : 0;
  };
  return ProcessFigures{.session = field(6),
                        .ticks = field(14) + field(15) + field(16) + field(17),
                        .threads = field(20),
                        .resident_pages = field(24)};
}

}  // namespace

Usage measure_processes(pid_t guest) {
  const fs::path proc = fmt::format("/proc/{}/root/proc", guest);
  const auto first = read_figures(proc / "1");
  if (!first) {
    return {};
  }
  ProcessFigures sum;
  std::error_code error;
  for (fs::directory_iterator entry{proc, error}, end; entry != end; entry.increment(error)) {
    if (!leading_number(entry->path().filename().native())) {
      continue;
    }
    // One that has just gone may have left a child that this listing lacks.
    const auto figures = read_figures(entry->path()).value_or(ProcessFigures{.threads = 1});
    sum.ticks += figures.ticks;
    // The guest's helpers stay in its session, which every command leaves and none can join.
    if (figures.session != first->session) {
      sum.threads += figures.threads;
      sum.resident_pages += figures.resident_pages;
    }
  }
  const auto tick = std::chrono::microseconds{std::chrono::seconds{1}} / ::sysconf(_SC_CLK_TCK);
  return {.memory = sum.resident_pages * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE)),
          .pids = static_cast<std::uint32_t>(sum.threads),
          .cpu_time = tick * static_cast<std::int64_t>(sum.ticks)};
}

}  // namespace hutch
