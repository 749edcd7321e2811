#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <stop_token>
#include <string>

#include <nlohmann/json.hpp>

#include <hutch/embed/runtime.hpp>
#include <hutch/embed/strict_start.hpp>
#include <hutch/frontends/cli/interrupts.hpp>
#include <hutch/frontends/cli/output.hpp>
#include <hutch/frontends/cli/subcommand.hpp>
#include <hutch/frontends/json/write.hpp>
#include <hutch/messages/error.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/find_program.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/posix/run_in_child.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/limits/delegation.hpp>
#include <hutch/providers/local/local.hpp>
#include <hutch/providers/monty/monty.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/host_ids.hpp>
#include <hutch/storage/state_directory.hpp>

namespace hutch::cli {
namespace {

enum class Need : std::uint8_t {
  required,  ///< No local sandbox works without it.
  optional,  ///< One feature depends on it.
};

struct Finding {
  std::string name{};
  Need need = Need::required;
  /// What was seen to work, or why it does not work and how to fix it.
  Result<std::string> outcome{};
};

/// A sandbox for one check, in a runtime of its own.
class TestSandbox {
 public:
  TestSandbox(std::shared_ptr<Provider> provider, std::stop_token stop)
      : runtime_{{.sandbox = [provider](const SessionContext&) { return provider; },
                  .step_timeout = std::chrono::seconds{30}}},
        stop_(std::move(stop)) {}

  Result<Sandbox> start() const {
    HUTCH_LET(box, runtime_.sandbox("doctor"));
    HUTCH_TRY(start_with_all_mounts(box, stop_));
    return box;
  }

  Result<ExecResult> exec(Command command) const {
    HUTCH_LET(box, start());
    return box.exec(std::move(command), {.stop = stop_});
  }

  /// Fails unless the command prints `wanted`.
  Result<void> expect(Command command, std::string_view wanted) const {
    HUTCH_LET(result, exec(std::move(command)));
    if (!result.ok() || trim_end(result.out) != wanted) {
      return fail(Errc::internal, "A test command exited {} and printed: {}", result.exit_code,
                  trim_end(result.out + result.err));
    }
    return {};
  }

 private:
  Runtime runtime_;
  std::stop_token stop_;
};

Result<std::string> check_storage() {
  HUTCH_LET(state, StateDirectory::open({}));
  return "kept under " + state->path().parent_path().string();
}

Result<std::string> check_confinement(const TestSandbox& local) {
  HUTCH_TRY(local.expect({.shell = "grep -cE '^(Seccomp:.2|CapEff:.0+)$' /proc/self/status"}, "2"));
  return "a command ran in namespaces, under seccomp, with no capabilities";
}

Result<std::string> check_files(const TestSandbox& local) {
  HUTCH_LET(box, local.start());
  HUTCH_TRY(box.files().write("probe", "written"));
  HUTCH_TRY(local.expect({.argv = {"cat", "probe"}}, "written"));
  return "a command read a file written from outside";
}

Result<std::string> check_terminals(const TestSandbox& local) {
  HUTCH_TRY(local.expect({.shell = "test -t 0 && echo yes", .terminal = TerminalSize{}}, "yes"));
  return "a command ran on a terminal";
}

Result<std::string> check_mounts(const std::stop_token& stop) {
  std::string directory = std::filesystem::temp_directory_path() / "hutch-doctor-XXXXXX";
  if (::mkdtemp(directory.data()) == nullptr) {
    return system_failure(errno, "Cannot make a temporary directory; set TMPDIR");
  }
  const ScratchDirectory removed_at_the_end{directory};
  const TestSandbox trial{local_sandbox({.mounts = {{.host = directory, .guest = "/probe"}}}),
                          stop};
  HUTCH_TRY(trial.expect({.shell = "echo written > /probe/file"}, ""));
  if (!std::filesystem::exists(directory + "/file")) {
    return fail(Errc::mount_failed, "A file written in the sandbox did not reach the host");
  }
  return "a command wrote to a host directory";
}

/// Mounts an overlay as an unprivileged sandbox has it, in namespaces that end at once. Returns as
/// a system call does.
int try_overlay(const std::filesystem::path& directory) {
  const auto users = fmt::format("0 {} 1", ::geteuid());
  const auto groups = fmt::format("0 {} 1", ::getegid());
  return run_in_child([&] {
    const auto set = [](const char* file, std::string_view text) {
      errno = write_kernel_file(file, text);
      return errno == 0;
    };
    const bool worked = ::unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
                        set("/proc/self/setgroups", "deny") && set("/proc/self/uid_map", users) &&
                        set("/proc/self/gid_map", groups) && ::chdir(directory.c_str()) == 0 &&
                        ::mount("overlay", "root", "overlay", 0,
                                "lowerdir=lower,upperdir=upper,workdir=work,userxattr") == 0;
    // The kernel falls back to a read-only overlay where it cannot use the work folder.
    return worked ? ::mkdir("root/written", S_IRWXU) : -1;
  });
}

Result<std::string> check_overlays() {
  HUTCH_LET(state, StateDirectory::open({}));
  for (const char* name : {"lower", "upper", "work", "root"}) {
    HUTCH_TRY(storage::make_directory(state->path() / name));
  }
  if (try_overlay(state->path()) != 0) {
    return fail(Errc::isolation_unavailable,
                "{}. Templates need Linux 5.11 or newer with the overlay module, and TMPDIR or the "
                "state directory on a file system such as ext4, XFS or Btrfs",
                system_failure(errno, "Cannot mount an overlay").value().message);
  }
  return "an overlay was mounted";
}

Result<std::string> check_users() {
  HUTCH_LET(ids, host_ids());
  if (!ids->subordinate) {
    return fail(Errc::feature_not_supported,
                "A sandbox has one user, so sudo, su, chown and many packages fail in it: {}",
                ids->shortfall);
  }
  return fmt::format("a sandbox can have several, with the host's ids from {}",
                     ids->subordinate->user);
}

Result<std::string> check_skopeo() {
  if (const auto skopeo = find_program("skopeo")) {
    return "they are pulled with " + skopeo->string();
  }
  return fail(Errc::feature_not_supported,
              "Pulling one needs skopeo on PATH: sudo apt-get install skopeo");
}

Result<std::string> check_monty(const std::stop_token& stop) {
  const TestSandbox trial{monty_sandbox(), stop};
  HUTCH_TRY(trial.expect({.argv = {"python3", "-c", "print(6 * 7)"}}, "42"));
  return "its worker ran Python";
}

void check_cgroups(const std::function<void(Finding)>& found) {
  const auto cgroup = environment_variable("HUTCH_CGROUP");
  const std::map<std::string, Limits> limits{{"memory", {.memory = std::uint64_t{64} << 20}},
                                             {"pids", {.pids = 64}},
                                             {"cpus", {.cpus = 1}}};
  // Each limit asks for its cgroup separately, so that its row gives its own cause and fix.
  std::map<std::string, Result<void>> entered;
  for (const auto& [name, limit] : limits) {
    entered[name] = cgroup.empty() ? enter_delegated_group(limit) : Result<void>{};
  }
  for (auto& check : check_limits(cgroup)) {
    if (const auto& group = entered[check.name]; !check.outcome && !group) {
      check.outcome = Failure{group.error()};
    }
    found({check.name + " limit", Need::optional, std::move(check.outcome)});
  }
  for (auto& check : check_sharing(cgroup)) {
    found({std::move(check.name), Need::optional, std::move(check.outcome)});
  }
}

/// Tries each thing that Hutch needs from this machine. Those that need a sandbox are left out if
/// none starts.
void check_host(const std::function<void(Finding)>& found, const std::stop_token& stop) {
  const auto require = [&](std::string name, Result<std::string> outcome) {
    const bool passed = outcome.has_value();
    found({std::move(name), Need::required, std::move(outcome)});
    return passed;
  };
  if (!require("storage", check_storage())) {
    return;
  }
  // A cgroup can be divided only while this process is alone in it, so this comes before any
  // sandbox starts.
  check_cgroups(found);
  const TestSandbox local{local_sandbox(), stop};
  if (require("confinement", check_confinement(local))) {
    require("files", check_files(local));
    found({"terminals", Need::optional, check_terminals(local)});
    found({"mounts", Need::optional, check_mounts(stop)});
    found({"templates", Need::optional, check_overlays()});
    found({"users", Need::optional, check_users()});
  }
  found({"images", Need::optional, check_skopeo()});
  found({"monty", Need::optional, check_monty(stop)});
}

std::string_view status_of(const Finding& finding) {
  if (finding.outcome) {
    return "ok";
  }
  return finding.need == Need::required ? "failed" : "missing";
}

const std::string& message_of(const Finding& finding) {
  return finding.outcome ? *finding.outcome : finding.outcome.error().message;
}

Result<int> doctor(const Arguments& arguments) {
  const Interrupts interrupts;
  bool usable = true;
  bool complete = true;
  Json checks = Json::array();
  const auto found = [&](const Finding& finding) {
    usable = usable && (finding.outcome || finding.need == Need::optional);
    complete = complete && finding.outcome;
    checks.push_back(
        {{"name", finding.name}, {"status", status_of(finding)}, {"message", message_of(finding)}});
    if (!arguments.json() && ending_signal() == 0) {
      // An error in printing is ignored here, because printing the last line then fails too and
      // reports it.
      (void)print_line(
          fmt::format("{:<8} {:<14} {}", status_of(finding), finding.name, message_of(finding)));
    }
  };
  check_host(found, interrupts.token());
  if (interrupts.token().stop_requested()) {
    return fail(Errc::cancelled, "Interrupted");
  }
  if (arguments.json()) {
    HUTCH_TRY(print_line(json_text(Json{{"ok", usable}, {"checks", checks}})));
  } else if (!usable) {
    HUTCH_TRY(print_line("\nLocal sandboxes do not work here until what failed is cured."));
  } else {
    HUTCH_TRY(print_line(complete
                             ? "\nEverything works."
                             : "\nLocal sandboxes work, without the features marked missing."));
  }
  return usable ? 0 : 1;
}

Subcommand describe_doctor() {
  return {
      .name = "doctor",
      .summary = "Try what Hutch needs from this machine, and name each cure",
      .details =
          "Exits 1 if local sandboxes do not work. A feature that is marked missing, such as "
          "memory limits, fails only the sandboxes that ask for it.",
      .examples = {{"hutch doctor"}, {"hutch doctor --json"}},
      .run = doctor,
  };
}

const Registration doctor_command{[] { return std::vector{describe_doctor()}; }};

}  // namespace
}  // namespace hutch::cli
