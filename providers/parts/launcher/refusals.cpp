#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/parts/launcher/refusals.hpp>

namespace hutch {

bool apparmor_restricts_namespaces() {
  const auto setting = read_kernel_file("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
  return setting && setting->starts_with('1');
}

Failure explain(const guest::Refused& refused, std::string_view action, bool apparmor_restricts) {
  using enum guest::Refused::Suspect;
  const auto [error, suspect] = refused;
  const Error cause = system_failure(error, fmt::format("cannot {}", action)).value();
  const std::string& why = cause.message;
  if (suspect == namespaces && error == ENOSPC) {
    return fail(Errc::isolation_unavailable,
                "This system denies user namespaces, or any more of them ({}). Raise the sysctl "
                "user.max_user_namespaces, or whichever of user.max_*_namespaces is used up",
                why);
  }
  if (cause.code == Errc::resource_exhausted) {
    return fail(Errc::resource_exhausted,
                "The machine has no room for another sandbox ({}); stop some, or raise its limits",
                why);
  }
  if (suspect == namespaces && apparmor_restricts) {
    return fail(
        Errc::isolation_unavailable,
        "AppArmor denies user namespaces to Hutch ({}). Install Hutch's package or load its "
        "AppArmor profile, as docs/install.md says, or run: sudo sysctl "
        "kernel.apparmor_restrict_unprivileged_userns=0",
        why);
  }
  if (suspect == namespaces) {
    return fail(Errc::isolation_unavailable,
                "This system denies user namespaces ({}). Set the sysctls user.max_user_namespaces "
                "above 0 and kernel.unprivileged_userns_clone to 1; run a container with "
                "--security-opt seccomp=unconfined --security-opt apparmor=unconfined",
                why);
  }
  if (suspect == masked_proc && error == EPERM) {
    return fail(Errc::isolation_unavailable,
                "A new /proc cannot be mounted, because parts of this one are masked, as in a "
                "container ({}). Run the container with --security-opt systempaths=unconfined",
                why);
  }
  if (suspect == overlays) {
    return fail(Errc::isolation_unavailable,
                "The kernel refused an overlay ({}); templates and layers need the overlay module, "
                "and a state directory on a file system such as ext4, XFS or Btrfs",
                why);
  }
  if (suspect == damaged_files && error == ENOTDIR) {
    return fail(Errc::invalid_argument,
                "The sandbox's files are damaged: one of their top folders is not a directory. "
                "Restore another checkpoint, or destroy the sandbox");
  }
  return fail(Errc::isolation_unavailable,
              "The sandbox could not be set up ({}). Hutch needs Linux 5.14 or newer, with seccomp",
              why);
}

}  // namespace hutch
