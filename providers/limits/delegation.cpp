#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>
#include <cstdio>
#include <thread>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/limits/delegation.hpp>
#include <hutch/providers/parts/limits/cgroup.hpp>
#include <hutch/providers/parts/limits/cgroup_parent.hpp>

namespace hutch {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

Result<void> prepare_parents(const Limits& limits) {
  for (const auto controller : controllers_for(limits)) {
    HUTCH_LET(own, OwnCgroups::read());
    HUTCH_TRY(prepare_cgroup_parent(own, controller, {}));
  }
  return {};
}

bool systemd_runs() {
  return ::access("/run/systemd/system", F_OK) == 0;
}

/// Whether this process is alone in a group that nobody else manages.
bool is_ours_to_divide(const fs::path& group) {
  const auto marked = [&](const char* name) {
    return ::getxattr(group.c_str(), name, nullptr, 0) > 0;
  };
  const bool delegated = !systemd_runs() || marked("user.delegate") || marked("trusted.delegate");
  return delegated && ::access(group.c_str(), W_OK) == 0 &&
         read_kernel_file(group / "cgroup.procs") == fmt::format("{}\n", ::getpid());
}

/// Adopting this process spares it a second start, and its arguments a trip through systemd-run,
/// which expands variables in them.
Result<void> request_scope(const std::string& unit) {
  // The line holds nothing but a number and a name that was made here.
  const auto line = fmt::format(
      "busctl {} --quiet --timeout=10 call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
      "org.freedesktop.systemd1.Manager StartTransientUnit 'ssa(sv)a(sa(sv))' {} fail 3 "
      "PIDs au 1 {} Delegate b true CollectMode s inactive-or-failed 0 2>&1 </dev/null",
      ::geteuid() == 0 ? "--system" : "--user", unit, ::getpid());
  FILE* answer = ::popen(line.c_str(), "re");
  if (answer == nullptr) {
    return system_failure(errno, "Cannot run busctl");
  }
  std::array<char, 512> buffer{};
  const std::string_view complaint{buffer.data(),
                                   std::fread(buffer.data(), 1, buffer.size(), answer)};
  // With SIGCHLD ignored there is no status, so the complaint decides.
  if (::pclose(answer) != 0 && !complaint.empty()) {
    return fail(Errc::isolation_unavailable,
                "Limits need a delegated cgroup, and systemd gave no scope ({}); use a login "
                "session, run `loginctl enable-linger`, or set the `cgroup` option",
                complaint.substr(0, complaint.find('\n')));
  }
  return {};
}

/// systemd answers when it has queued the job, and moves the process a little later.
Result<fs::path> await_scope(const std::string& unit) {
  for (const auto deadline = deadline_after(10s); Deadline::clock::now() < deadline;) {
    HUTCH_LET(own, own_cgroup({}));
    if (own.directory.filename() == unit) {
      return own.directory;
    }
    std::this_thread::sleep_for(1ms);
  }
  return fail(
      Errc::isolation_unavailable,
      "systemd did not move this process to {}; see its journal, or set the `cgroup` option", unit);
}

Result<void> move_to_leaf(const fs::path& group) {
  const auto leaf = group / host_leaf_name;
  const int error = ::mkdir(leaf.c_str(), 0755) == 0 || errno == EEXIST
                        ? write_kernel_file(leaf / "cgroup.procs", "0")
                        : errno;
  if (error != 0) {
    return fail(Errc::isolation_unavailable, "{}; set the `cgroup` option to a delegated group",
                system_failure(error, "Cannot move to " + leaf.string()).value().message);
  }
  return {};
}

std::string describe_parent(const CgroupPlace& common) {
  return fmt::format("cgroup v{}, beneath {}", static_cast<int>(common.version),
                     common.directory.parent_path().string());
}

Result<std::shared_ptr<CommonGroups>> open_trial_groups(const fs::path& cgroup) {
  return CommonGroups::open({.name = "hutch-check-" + make_uid(), .delegated = cgroup});
}

Result<std::string> try_limit(const Limits& limits, const fs::path& cgroup) {
  HUTCH_LET(common, open_trial_groups(cgroup));
  HUTCH_TRY(Cgroup::create(common, "sandbox", limits));
  return common->find(controllers_for(limits).front()).map(describe_parent);
}

/// `otherwise` says what happens to sandboxes without the controller.
Result<std::string> try_default(std::string_view controller, std::string_view otherwise,
                                const fs::path& cgroup) {
  HUTCH_LET(common, open_trial_groups(cgroup));
  return common->divide(controller).map(describe_parent).map_error([&](Error error) {
    error.message = fmt::format("{}. {}", otherwise, error.message);
    return error;
  });
}

}  // namespace

Result<void> enter_delegated_group(const Limits& limits) {
  auto prepared = prepare_parents(limits);
  if (prepared) {
    return {};
  }
  const auto own = own_cgroup(controllers_for(limits).front());
  if (!own || own->version == CgroupVersion::v1 || own->directory.filename() == host_leaf_name) {
    return prepared;
  }
  if (is_ours_to_divide(own->directory)) {
    HUTCH_TRY(move_to_leaf(own->directory));
  } else if (systemd_runs()) {
    const auto unit = fmt::format("hutch-{}.scope", make_uid());
    HUTCH_TRY(request_scope(unit));
    HUTCH_LET(scope, await_scope(unit));
    HUTCH_TRY(move_to_leaf(scope));
  }
  return prepare_parents(limits);
}

std::vector<LimitCheck> check_limits(const fs::path& cgroup) {
  return {{"memory", try_limit({.memory = 64 << 20}, cgroup)},
          {"pids", try_limit({.pids = 64}, cgroup)},
          {"cpus", try_limit({.cpus = 1}, cgroup)}};
}

std::vector<LimitCheck> check_sharing(const fs::path& cgroup) {
  return {{"fair CPU", try_default("cpu", "A busy sandbox slows its neighbours", cgroup)},
          {"memory reserve", try_default("memory", "Sandboxes can take all of the memory", cgroup)},
          {"freezer", try_default("freezer", "A pause uses SIGSTOP", cgroup)}};
}

}  // namespace hutch
