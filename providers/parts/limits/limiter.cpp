#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/limits/cgroup.hpp>
#include <hutch/providers/parts/limits/limited_commands.hpp>
#include <hutch/providers/parts/limits/limited_files.hpp>
#include <hutch/providers/parts/limits/limiter.hpp>
#include <hutch/providers/parts/limits/process_usage.hpp>
#include <hutch/providers/parts/limits/validate.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch {
namespace {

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

Usage measure(pid_t guest, const Cgroup& group, const std::filesystem::path& tree) {
  auto usage = measure_processes(guest);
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

Result<std::shared_ptr<Limiter>> Limiter::create(Services& services, LimiterOptions options) {
  HUTCH_TRY(validate_limits(options.limits));
  HUTCH_LET(group, make_group(services.state(), options));
  std::shared_ptr<DiskWatch> disk;
  if (options.limits.disk) {
    disk = std::make_shared<DiskWatch>(services, options.tree, *options.limits.disk);
    HUTCH_TRY(disk->measure());
  }
  auto oom_kills = group->open_oom_counter();
  return std::make_shared<Limiter>(std::move(options.tree), std::move(group),
                                   oom_kills ? oom_kills : services.shared<HostMemory>().oom_kills,
                                   std::move(disk));
}

Limiter::Limiter(std::filesystem::path tree, std::shared_ptr<Cgroup> group,
                 std::shared_ptr<const OomCounter> oom_kills, std::shared_ptr<DiskWatch> disk)
    : tree_(std::move(tree)),
      group_(std::move(group)),
      oom_kills_(std::move(oom_kills)),
      disk_(std::move(disk)) {}

std::vector<int> Limiter::entrances() const {
  return group_->entrances();
}

std::optional<std::uint64_t> Limiter::file_size_limit() const {
  if (!disk_) {
    return std::nullopt;
  }
  return disk_->room() > 0 ? disk_->limit() : 0;
}

void Limiter::govern(Connection& connection, LimitedGuest guest) {
  connection.usage = [pid = guest.pid, group = group_, tree = tree_] {
    return measure(pid, *group, tree);
  };
  connection.commands = limited_commands(std::move(connection.commands), oom_kills_, disk_);
  if (!disk_) {
    return;
  }
  disk_->start({.exist = [pid = guest.pid] { return measure_processes(pid).pids > 0U; },
                .kill = std::move(guest.kill_processes)});
  if (connection.files) {
    connection.files = limited_files(std::move(connection.files), disk_, connection.mounts);
  }
}

Result<void> Limiter::release() {
  if (disk_) {
    disk_->stop();
  }
  return group_->remove();
}

}  // namespace hutch
