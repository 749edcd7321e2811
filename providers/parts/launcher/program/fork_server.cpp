#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <string>

#include <hutch/providers/parts/guest/program/filters.hpp>
#include <hutch/providers/parts/launcher/program/confine.hpp>
#include <hutch/providers/parts/launcher/program/file_tree.hpp>
#include <hutch/providers/parts/launcher/program/fork_server.hpp>
#include <hutch/providers/parts/launcher/program/mount_calls.hpp>
#include <hutch/providers/parts/launcher/program/steps.hpp>
#include <hutch/storage/owner.hpp>

namespace hutch::guest {
namespace {

struct Launcher {
  StartLauncher ids{};
  Fd user_namespace{};
  /// Which subordinate id makes the next sandbox.
  std::uint32_t turn = 0;

  bool has_range() const { return ids.first_user != 0; }
};

std::string map_line(std::uint32_t inside, std::uint32_t outside, std::uint32_t count) {
  return count == 0 ? ""
                    : std::to_string(inside) + ' ' + std::to_string(outside) + ' ' +
                          std::to_string(count) + '\n';
}

/// A main user whose id has no slot is the sandbox's only one.
bool has_several_users(const StartLauncher& ids, const Fork& request) {
  return ids.first_user != 0 && std::max(request.main_user, request.main_group) <= max_sandbox_id;
}

/// The id map that puts `slot_of` into effect. `first` is zero if there is only one id.
std::string id_map(std::uint32_t main, std::uint32_t own, std::uint32_t first) {
  auto map = map_line(main, own, 1);
  if (first != 0 && main != 0) {
    map += map_line(0, first + main - 1, 1) + map_line(1, first, main - 1);
  }
  return first != 0 ? map + map_line(main + 1, first + main, max_sandbox_id - main) : map;
}

bool enter_user_namespace(Launcher& launcher) {
  const auto& ids = launcher.ids;
  if (!launcher.user_namespace) {
    return ::unshare(CLONE_NEWUSER) == 0 && write_file("/proc/self/setgroups", "deny") &&
           write_file("/proc/self/uid_map", id_map(ids.own_user, ids.own_user, 0)) &&
           write_file("/proc/self/gid_map", id_map(ids.own_group, ids.own_group, 0));
  }
  // Root stays root to the host until it takes another id. No id in there is 0, so that costs it
  // no capability.
  const bool was_root = ::geteuid() == 0;
  return ::setns(Fd{std::move(launcher.user_namespace)}.get(), CLONE_NEWUSER) == 0 &&
         (!was_root || ::setgroups(0, nullptr) == 0) &&
         ::setresgid(ids.own_group, ids.own_group, ids.own_group) == 0 &&
         ::setresuid(ids.own_user, ids.own_user, ids.own_user) == 0 &&
         ::prctl(PR_SET_DUMPABLE, 1) == 0;
}

bool leave_the_hosts_mounts(Launcher& /*launcher*/) {
  return ::unshare(CLONE_NEWNS) == 0 &&
         ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

using enum Refused::Suspect;

constexpr auto launcher_steps = std::to_array<SetUpStep<Launcher>>({
    {"make a user namespace", enter_user_namespace, namespaces},
    {"make a mount namespace", leave_the_hosts_mounts, namespaces},
    {"gather the host's system directories", [](Launcher&) { return build_common_root(); }},
    {"load the seccomp filter", [](Launcher&) { return load_kernel_filter(); }},
});

/// RLIMIT_NPROC counts each of a sandbox's users apart. But the kernel also counts all of a user
/// namespace's processes against whoever made it, and holds them to the limit that the maker had
/// then. So each sandbox is made by another of the subordinate ids, while this lives.
class Maker {
 public:
  Maker(Launcher& launcher, std::uint64_t max_processes) : launcher_(launcher) {
    if (launcher.has_range() && ::getrlimit(RLIMIT_NPROC, &usual_) == 0) {
      launcher.turn = (launcher.turn + 1) % max_sandbox_id;
      act_as(launcher.ids.first_user + launcher.turn,
             std::min<rlim_t>(max_processes, usual_.rlim_max));
    }
  }
  Maker(const Maker&) = delete;
  Maker& operator=(const Maker&) = delete;

  ~Maker() {
    if (const int error = errno; launcher_.has_range() && ::getpid() != 1) {
      act_as(launcher_.ids.own_user, usual_.rlim_cur);
      errno = error;
    }
  }

 private:
  void act_as(uid_t user, rlim_t max_processes) const {
    const rlimit limit{.rlim_cur = max_processes, .rlim_max = usual_.rlim_max};
    // The child's id maps can be written only while it is dumpable.
    if (::setrlimit(RLIMIT_NPROC, &limit) != 0 || ::seteuid(user) != 0 ||
        ::prctl(PR_SET_DUMPABLE, 1) != 0) {
      ::_exit(1);
    }
  }

  Launcher& launcher_;
  rlimit usual_{};
};

/// Returns as `fork` does. The child is the runtime's, so that it outlives this process.
pid_t fork_sandbox(Launcher& launcher, const Fork& request, Fd& handle) {
  const Maker maker{launcher, request.max_processes};
  // The child makes the slow namespaces itself, while this process serves the next request.
  constexpr long flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_PARENT | CLONE_PIDFD | SIGCHLD;
  int pidfd = -1;
  const auto pid = static_cast<pid_t>(::syscall(SYS_clone, flags, 0, &pidfd, 0, 0));
  handle.reset(pid > 0 ? pidfd : -1);
  return pid;
}

bool map_ids(pid_t child, const StartLauncher& ids, const Fork& request) {
  const auto process = "/proc/" + std::to_string(child);
  const bool several = has_several_users(ids, request);
  return write_file((process + "/uid_map").c_str(),
                    id_map(request.main_user, ids.own_user, several ? ids.first_user : 0)) &&
         write_file((process + "/gid_map").c_str(),
                    id_map(request.main_group, ids.own_group, several ? ids.first_group : 0));
}

Launcher start_launcher() {
  ::prctl(PR_SET_NAME, "hutch-launcher");
  ::closefrom(control_descriptor + 1);
  ::umask(022);
  std::array<char, max_bare_packet> buffer{};
  auto first = receive_packet(control_descriptor, buffer);
  const auto* start = std::get_if<StartLauncher>(&first.message);
  if (start == nullptr) {
    ::_exit(1);
  }
  first.attached.resize(1);
  // Runtimes in one program share the subordinate ids, and should not begin at the same one.
  Launcher launcher{.ids = *start,
                    .user_namespace = std::move(first.attached.front()),
                    .turn = static_cast<std::uint32_t>(::getpid()) * 7919 % max_sandbox_id};
  take_steps<Launcher>(launcher_steps, launcher);
  const Fd users{::open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC)};
  send_packet(control_descriptor, encode(Ready{}), std::array{users.get()});
  return launcher;
}

}  // namespace

Confinement run_launcher() {
  Launcher launcher = start_launcher();
  while (true) {
    std::array<char, max_bare_packet> buffer{};
    auto received = receive_packet(control_descriptor, buffer);
    const auto* request = std::get_if<Fork>(&received.message);
    if (request == nullptr || received.attached.empty()) {
      ::_exit(0);
    }
    const Fd socket = std::move(received.attached.front());
    Fd handle;
    const pid_t child = fork_sandbox(launcher, *request, handle);
    if (child == 0) {
      ::dup3(socket.get(), control_descriptor, O_CLOEXEC);
      return confine({.user = request->main_user, .group = request->main_group},
                     has_several_users(launcher.ids, *request));
    }
    const int error = child > 0 && map_ids(child, launcher.ids, *request) ? 0 : errno;
    const int pidfd = handle.get();
    send_packet(socket.get(), encode(Forked{.pid = child, .error = error}),
                {&pidfd, handle ? 1U : 0U});
  }
}

}  // namespace hutch::guest
