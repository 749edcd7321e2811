#include <algorithm>
#include <initializer_list>
#include <system_error>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/local/diagnosis.hpp>
#include <hutch/providers/parts/mounts/template_root.hpp>

namespace hutch::local {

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

Failure explain_failure(const guest::SpawnFailure& failure, std::string_view program) {
  const auto reason = std::generic_category().message(failure.error);
  switch (failure.step) {
    case guest::SpawnFailure::Step::prepare:
      return fail(Errc::isolation_unavailable,
                  "Root cannot hand the sandbox to an unprivileged identity here ({}). That takes "
                  "CAP_SYS_ADMIN, CAP_SETUID and CAP_SETGID; grant them, or run Hutch as an "
                  "ordinary user",
                  reason);
    case guest::SpawnFailure::Step::execute:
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
