#include <sys/types.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <vector>

#include <fmt/core.h>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/workspace.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/posix/mount_table.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/file_system.hpp>
#include <hutch/providers/parts/limits/cgroup.hpp>
#include <hutch/providers/parts/limits/disk_watch.hpp>
#include <hutch/providers/parts/limits/limited_commands.hpp>
#include <hutch/providers/parts/limits/limiter.hpp>
#include <hutch/providers/parts/limits/validate.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/tree.hpp>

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

/// Sums up the processes in a sandbox's /proc, which needs no cgroup.
/// Memory is resident bytes, so pages that processes share count more than once. The guest's own
/// processes count towards processor time only. Everything is absent if the sandbox is gone.
Usage measure_processes(const Fd& directory) {
  const fs::path proc = storage::descriptor_path(directory.get());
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

Failure over_limit(const DiskWatch& disk) {
  return fail(Errc::resource_exhausted,
              "The write would pass the sandbox's disk limit of {} bytes; delete some files first",
              disk.limit());
}

/// A file being written. It has no name until it is finished, so no measurement sees it.
class LimitedChannel final : public Channel {
 public:
  LimitedChannel(std::shared_ptr<Channel> file, std::shared_ptr<DiskWatch> disk)
      : file_(std::move(file)), disk_(std::move(disk)), room_(disk_->room()) {}

  void read(Done<Bytes> done) override { file_->read(std::move(done)); }

  void write(Bytes data, Done<void> done) override {
    written_ += data.size();
    if (written_ > room_) {
      refuse(done);
    } else {
      file_->write(std::move(data), std::move(done));
    }
  }

  void finish(Done<void> done) override {
    if (written_ > room_) {
      refuse(done);
      return;
    }
    disk_->charge(written_);
    file_->finish([disk = disk_, done = std::move(done)](Result<void> finished) {
      disk->wake();
      done(std::move(finished));
    });
  }

  void close() override { file_->close(); }

 private:
  void refuse(const Done<void>& done) {
    file_->close();
    done(over_limit(*disk_));
  }

  std::shared_ptr<Channel> file_;
  std::shared_ptr<DiskWatch> disk_;
  std::uint64_t room_;
  std::uint64_t written_ = 0;
};

class LimitedFiles final : public FileSystem {
 public:
  LimitedFiles(std::shared_ptr<FileSystem> files, std::shared_ptr<DiskWatch> disk,
               std::vector<MountState> mounts)
      : files_(std::move(files)), disk_(std::move(disk)), mounts_(std::move(mounts)) {}

  Result<std::shared_ptr<FileSystem>> as_user(const std::string& user) override {
    HUTCH_LET(theirs, files_->as_user(user));
    return std::make_shared<LimitedFiles>(std::move(theirs), disk_, mounts_);
  }

  Result<void> write(const std::vector<FileWrite>& files, Stop stop) override {
    std::uint64_t bytes = 0;
    for (const auto& file : files) {
      bytes += counts(file.path) ? file.content.size() : 0;
    }
    if (bytes > disk_->room()) {
      HUTCH_TRY(disk_->measure());
    }
    if (bytes > disk_->room()) {
      return over_limit(*disk_);
    }
    disk_->charge(bytes);
    auto written = files_->write(files, stop);
    disk_->wake();
    return written;
  }

  Result<std::shared_ptr<Channel>> open_write(Path path, std::optional<std::uint32_t> mode,
                                              Stop stop) override {
    if (!counts(path)) {
      return files_->open_write(path, mode, stop);
    }
    HUTCH_TRY(refresh());
    HUTCH_LET(file, files_->open_write(path, mode, stop));
    return std::make_shared<LimitedChannel>(std::move(file), disk_);
  }

  Result<bool> remove(Path path, Stop stop) override {
    HUTCH_LET(removed, files_->remove(path, stop));
    HUTCH_TRY(refresh());
    return removed;
  }

  Result<void> move(Path from, Path to, Stop stop) override {
    HUTCH_TRY(files_->move(from, to, stop));
    return refresh();
  }

  Result<std::string> read(Path path, Stop stop) override { return files_->read(path, stop); }

  Result<FileInfo> stat(Path path, Stop stop) override { return files_->stat(path, stop); }

  Result<std::vector<FileInfo>> list(Path path, std::uint32_t depth, Stop stop) override {
    return files_->list(path, depth, stop);
  }

  Result<bool> make_directory(Path path, Stop stop) override {
    return files_->make_directory(path, stop);
  }

  Result<std::shared_ptr<Channel>> open_read(Path path, std::uint64_t offset, Stop stop) override {
    return files_->open_read(path, offset, stop);
  }

  Result<std::shared_ptr<FileWatcher>> watch(Path path, bool recursive, Stop stop) override {
    return files_->watch(path, recursive, stop);
  }

 private:
  bool counts(Path path) const {
    const auto normal = std::filesystem::path{path}.lexically_normal();
    return std::ranges::none_of(mounts_, [&](const MountState& state) {
      return lies_within(normal, normal_path(state.mount.guest));
    });
  }

  Result<void> refresh() {
    disk_->wake();
    return disk_->worth_measuring() ? disk_->measure() : Result<void>{};
  }

  std::shared_ptr<FileSystem> files_;
  std::shared_ptr<DiskWatch> disk_;
  std::vector<MountState> mounts_;
};

/// `files`, refusing writes that do not fit the disk limit. Those under `mounts` do not count.
std::shared_ptr<FileSystem> limited_files(std::shared_ptr<FileSystem> files,
                                          std::shared_ptr<DiskWatch> disk,
                                          std::vector<MountState> mounts) {
  return std::make_shared<LimitedFiles>(std::move(files), std::move(disk), std::move(mounts));
}

Result<std::shared_ptr<Cgroup>> make_group(StateDirectory& state, const LimiterOptions& options) {
  if (controllers_for(options.limits).empty()) {
    return std::make_shared<Cgroup>();
  }
  // By this name and its note, the next runtime finds what a crash leaves.
  return Cgroup::create(
      {.name = fmt::format("hutch-{}-{}", state.identity(), make_uid()),
       .limits = options.limits,
       .delegated = options.cgroup,
       .note_parent = [&](const auto& parent) { return state.note_cgroup_parent(parent); }});
}

Usage measure(const Fd& proc, const Cgroup& group, const std::filesystem::path& tree) {
  auto usage = measure_processes(proc);
  if (const auto memory = group.memory()) {
    usage.memory = memory;
  }
  if (const auto pids = group.pids()) {
    usage.pids = pids;
  }
  if (const auto size = measure_tree(tree)) {
    usage.disk = size->bytes;
  }
  return usage;
}

}  // namespace

Result<std::shared_ptr<Limiter>> Limiter::create(Services& services,
                                                 const LimiterOptions& options) {
  HUTCH_TRY(validate_limits(options.limits));
  HUTCH_LET(group, make_group(services.state(), options));
  return std::make_shared<Limiter>(services, options.limits, std::move(group));
}

Limiter::Limiter(Services& services, Limits limits, std::shared_ptr<Cgroup> group)
    : services_(services), limits_(limits), group_(std::move(group)) {}

guest::Groups Limiter::groups() const {
  return {.entrances = group_->entrances(), .per_command = true};
}

std::optional<std::uint64_t> Limiter::file_size_limit() const {
  if (!disk_) {
    return std::nullopt;
  }
  return disk_->room() > 0 ? disk_->limit() : 0;
}

Result<void> Limiter::govern(Connection& connection, LimitedGuest guest) {
  const auto proc = std::make_shared<const Fd>(std::move(guest.proc));
  if (limits_.disk) {
    disk_ = std::make_shared<DiskWatch>(services_, guest.tree, *limits_.disk);
    HUTCH_TRY(disk_->measure());
  }
  connection.usage = [proc, group = group_, tree = guest.tree] {
    return measure(*proc, *group, tree);
  };
  const auto oom_kills = group_->open_oom_counter();
  connection.commands =
      limited_commands(std::move(connection.commands),
                       oom_kills ? oom_kills : services_.shared<HostMemory>().oom_kills, disk_);
  if (!disk_) {
    return {};
  }
  disk_->start({.exist = [proc] { return measure_processes(*proc).pids > 0U; },
                .kill = std::move(guest.kill_processes)});
  if (connection.files) {
    connection.files = limited_files(std::move(connection.files), disk_, connection.mounts);
  }
  return {};
}

Result<void> Limiter::release() {
  if (disk_) {
    disk_->stop();
  }
  return group_->remove();
}

}  // namespace hutch
