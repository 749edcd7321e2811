#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <system_error>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/posix/own_programs.hpp>
#include <hutch/providers/local/bubblewrap.hpp>
#include <hutch/providers/local/system_root.hpp>
#include <hutch/providers/parts/mounts/template_root.hpp>

namespace hutch::local {
namespace {

namespace fs = std::filesystem;

using Arguments = std::vector<std::string>;

void append(Arguments& arguments, const Arguments& more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
}

// Nested user namespaces are denied by the guest's seccomp filter. There is no --die-with-parent,
// which follows the starting thread; the guest exits when its socket closes.
Arguments namespaces() {
  return {"--unshare-user", "--unshare-pid", "--unshare-net",
          "--unshare-ipc",  "--unshare-uts", "--unshare-cgroup-try",
          "--as-pid-1",     "--hostname",    host_name};
}

Result<Arguments> system_layout(Services& services, const SandboxDirectory& directory,
                                const fs::path& tree, Stage& stage) {
  HUTCH_TRY(directory.folder("home"));
  HUTCH_LET(arguments, services.shared<SystemRoot>().arguments(stage));
  append(arguments, {"--uid", user_id, "--gid", user_id, "--bind", tree / "home", home_directory,
                     "--dir", "/var", "--symlink", "../tmp", "/var/tmp"});
  return std::move(arguments);
}

// A container engine supplies /etc/hosts, so most images come without one.
bool has_hosts(const TemplateInfo& image, const fs::path& tree) {
  const auto in_layer = [](const fs::path& layer) {
    std::error_code error;
    const auto path = layer / "etc/hosts";
    return fs::is_symlink(layer / "etc", error) || fs::is_symlink(path, error) ||
           (fs::file_size(path, error) > 0 && !error);
  };
  return std::ranges::any_of(image.layers, in_layer) || in_layer(tree / private_layer_name);
}

Result<Arguments> template_layout(Services& services, const SandboxDirectory& directory,
                                  const TemplateInfo& image, Stage& stage) {
  HUTCH_TRY(directory.folder(private_layer_name));
  HUTCH_TRY(directory.folder("work"));
  // These hide whatever the image has in their place. Bubblewrap may follow a symlink there, and
  // the image would then choose what is at /proc/self/fd, from where the guest is executed.
  const fs::path layer = private_layer_name;
  HUTCH_TRY(directory.folder((layer / "proc").native()));
  HUTCH_TRY(directory.folder((layer / "dev").native()));
  HUTCH_TRY(directory.folder((layer / "tmp").native(), 01777));
  auto arguments = template_root(image, directory.tree(), stage);
  if (!has_hosts(image, directory.tree())) {
    HUTCH_LET(etc, services.shared<SystemRoot>().etc());
    append(arguments, {"--ro-bind", stage.add(etc) + "/hosts", "/etc/hosts"});
  }
  return arguments;
}

// Root may have unpacked the archive where the sandbox's identity cannot go. Its bubblewrap needs
// the libraries too, so the whole prefix is staged.
std::string reachable(const fs::path& program, Stage& stage) {
  const auto folder = program.parent_path();
  if (folder.filename() != "hutch" || folder != own_programs_directory()) {
    return program;
  }
  const auto prefix = folder.parent_path().parent_path();
  return stage.add(prefix) / program.lexically_relative(prefix);
}

}  // namespace

// The system's own comes first, since AppArmor may allow user namespaces to that one alone.
Result<std::string> find_bubblewrap(const fs::path& program) {
  std::error_code unknown;
  if (program.has_parent_path()) {
    return fs::absolute(program, unknown).string();
  }
  const fs::path name = program.empty() ? "bwrap" : program;
  const char* variable = std::getenv("PATH");
  const std::string_view path = variable != nullptr ? variable : "/usr/local/bin:/usr/bin:/bin";
  for (std::size_t at = 0; at < path.size();) {
    const auto folder = path.substr(at, path.find(':', at) - at);
    at += folder.size() + 1;
    if (const auto candidate = folder / name;
        candidate.is_absolute() && ::access(candidate.c_str(), X_OK) == 0) {
      return candidate.string();
    }
  }
  if (const auto bundled = own_programs_directory() / name;
      bundled.is_absolute() && ::access(bundled.c_str(), X_OK) == 0) {
    return bundled.string();
  }
  return fail(Errc::isolation_unavailable,
              "The local provider needs bubblewrap, and there is no {} on PATH. Install it: "
              "apt-get install bubblewrap",
              name.string());
}

Result<guest::Wrapper> bubblewrap(Services& services, const fs::path& program,
                                  const SandboxDirectory& directory, const TemplateInfo* image,
                                  std::uint64_t shared_memory) {
  HUTCH_LET(path, find_bubblewrap(program));
  HUTCH_TRY(directory.folder("tmp", 01777));
  Stage stage;
  const fs::path tree = stage.add(directory.tree());
  HUTCH_LET(layout, image != nullptr ? template_layout(services, directory, *image, stage)
                                     : system_layout(services, directory, tree, stage));

  Arguments arguments{reachable(path, stage)};
  append(arguments, namespaces());
  append(arguments, layout);
  append(arguments, {"--bind", tree / "tmp", "/tmp", "--proc", "/proc", "--dev", "/dev"});
  // /dev is in memory too, and bubblewrap can give it no size.
  append(arguments, {"--perms", "1777", "--size", std::to_string(shared_memory), "--tmpfs",
                     "/dev/shm", "--remount-ro", "/dev"});
  if (image == nullptr) {
    append(arguments, {"--remount-ro", "/"});
  }
  append(arguments, {"--chdir", "/", "--"});
  return guest::Wrapper{
      .arguments = std::move(arguments),
      .prepare = [stage] { return stage.enter(); },
      .explain_failure = [path = path](const auto& why) { return explain_failure(why, path); },
      .explain_complaint =
          [](auto text) { return explain_complaint(text, apparmor_restricts_namespaces()); }};
}

bool apparmor_restricts_namespaces() {
  const auto setting = read_kernel_file("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
  return setting && setting->starts_with('1');
}

Failure explain_complaint(std::string_view complaint, bool apparmor_restricts) {
  const auto mentions = [&](std::initializer_list<std::string_view> phrases) {
    return std::ranges::any_of(
        phrases, [&](auto phrase) { return complaint.find(phrase) != std::string_view::npos; });
  };
  if (mentions({"Too many open files", "Cannot allocate memory", "Out of memory",
                "Resource temporarily unavailable", "No space left on device"})) {
    return fail(Errc::resource_exhausted,
                "The machine has no room for another sandbox ({}); stop some, or raise its limits",
                complaint);
  }
  if (mentions({"ENOSPC"})) {
    return fail(Errc::isolation_unavailable,
                "This system denies user namespaces, or any more of them ({}). Raise the sysctl "
                "user.max_user_namespaces, or whichever of user.max_*_namespaces is used up",
                complaint);
  }
  if (auto overlay = check_overlay_complaint(complaint); !overlay) {
    return Failure{std::move(overlay.error())};
  }
  if (mentions({"mount proc", "mount procfs"})) {
    return fail(Errc::isolation_unavailable,
                "A new /proc cannot be mounted, because parts of this one are masked, as in a "
                "container ({}). Run the container with --security-opt systempaths=unconfined",
                complaint);
  }
  const bool denied = mentions({"new namespace", "uid map", "gid map", "RTM_NEW", "setgroups",
                                "user namespace", "make / slave"});
  if (denied && apparmor_restricts) {
    return fail(Errc::isolation_unavailable,
                "AppArmor denies user namespaces to bubblewrap ({}). Give bwrap an AppArmor "
                "profile that allows `userns`, or run: sudo sysctl "
                "kernel.apparmor_restrict_unprivileged_userns=0",
                complaint);
  }
  if (denied) {
    return fail(Errc::isolation_unavailable,
                "This system denies user namespaces ({}). Set the sysctls "
                "user.max_user_namespaces above 0 and kernel.unprivileged_userns_clone to 1; run a "
                "container with --security-opt seccomp=unconfined --security-opt "
                "apparmor=unconfined",
                complaint);
  }
  return fail(Errc::isolation_unavailable,
              "Bubblewrap could not set the sandbox up ({}); `hutch doctor` checks the host",
              complaint);
}

Failure explain_failure(const SpawnFailure& failure, std::string_view program) {
  const auto reason = std::generic_category().message(failure.error);
  switch (failure.step) {
    case SpawnFailure::Step::prepare:
      return fail(Errc::isolation_unavailable,
                  "Root cannot hand the sandbox to an unprivileged identity here ({}). That takes "
                  "CAP_SYS_ADMIN, CAP_SETUID and CAP_SETGID; grant them, or run Hutch as an "
                  "ordinary user",
                  reason);
    case SpawnFailure::Step::execute:
      return fail(Errc::isolation_unavailable,
                  "Cannot run bubblewrap at {}: {}. Install it: apt-get install bubblewrap",
                  program, reason);
    default:
      return fail(Errc::isolation_unavailable,
                  "Cannot start a process for bubblewrap: {}. Hutch needs Linux 5.14 or newer",
                  reason);
  }
}

}  // namespace hutch::local
