#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <set>
#include <utility>

#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/limits/sandbox_processes.hpp>
#include <hutch/storage/directory_cursor.hpp>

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

/// The entries of a directory that are named by a number: processes, or descriptors.
std::vector<fs::path> numbered_entries(const fs::path& directory) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry{directory, error}, end; entry != end; entry.increment(error)) {
    if (leading_number(entry->path().filename().native())) {
      entries.push_back(entry->path());
    }
  }
  return entries;
}

}  // namespace

Usage measure_processes(const Fd& directory) {
  const fs::path proc = storage::descriptor_path(directory.get());
  const auto first = read_figures(proc / "1");
  if (!first) {
    return {};
  }
  ProcessFigures sum;
  for (const auto& process : numbered_entries(proc)) {
    // One that has just gone may have left a child that this listing lacks.
    const auto figures = read_figures(process).value_or(ProcessFigures{.threads = 1});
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

// A thread that has run has more processor time, or is gone, or has woken its parent by ending.
std::uint64_t fingerprint_activity(const Fd& directory) {
  std::string seen;
  for (const auto& process : numbered_entries(storage::descriptor_path(directory.get()))) {
    for (const auto& thread : numbered_entries(process / "task")) {
      // The first file counts in nanoseconds, but not every kernel has it.
      const auto exact = read_kernel_file(thread / "schedstat");
      seen += thread.native() + (exact ? *exact : read_kernel_file(thread / "stat").value_or(""));
    }
  }
  return std::hash<std::string>{}(seen);
}

std::uint64_t measure_deleted_files(const Fd& directory, const fs::path& tree) {
  struct statfs disk {};
  if (::statfs(tree.c_str(), &disk) != 0) {
    return 0;
  }
  std::set<std::pair<dev_t, ino_t>> seen;
  std::uint64_t bytes = 0;
  for (const auto& process : numbered_entries(storage::descriptor_path(directory.get()))) {
    for (const auto& file : numbered_entries(process / "fd")) {
      struct stat status {};
      struct statfs holder {};
      // An overlay has a device number of its own, but the size of the disk beneath it.
      if (::stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0 &&
          ::statfs(file.c_str(), &holder) == 0 && holder.f_blocks == disk.f_blocks &&
          seen.emplace(status.st_dev, status.st_ino).second) {
        bytes += static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE;
      }
    }
  }
  return bytes;
}

}  // namespace hutch
