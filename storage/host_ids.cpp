#include <fcntl.h>
#include <linux/securebits.h>
#include <pwd.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <map>
#include <mutex>
#include <vector>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/child_process.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/posix/run_in_child.hpp>
#include <hutch/platform/text/number.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/host_ids.hpp>

namespace hutch {
namespace {

/// Root's sandboxes take their other ids from here. Neither useradd nor systemd hands these out.
constexpr Owner roots_range{.user = 1'900'000'001, .group = 1'900'000'001};

/// The numbers of an id map in which `own` and the range from `first` stand for themselves.
std::vector<std::string> identity_map(std::uint32_t own, std::optional<std::uint32_t> first) {
  std::vector<std::string> numbers{std::to_string(own), std::to_string(own), "1"};
  if (first) {
    numbers.insert(numbers.end(), {std::to_string(*first), std::to_string(*first),
                                   std::to_string(max_sandbox_id)});
  }
  return numbers;
}

int write_id_map(pid_t process, const char* name, const std::vector<std::string>& numbers) {
  std::string text;
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    text += numbers[index] + (index % 3 == 2 ? "\n" : " ");
  }
  errno = write_kernel_file(fmt::format("/proc/{}/{}", process, name), text);
  return errno == 0 ? 0 : -1;
}

/// Root writes the maps itself.
Result<Fd> make_roots_namespace(Owner own, std::optional<Owner> range) {
  Fd space;
  const auto make = [&] {
    // The kernel charges a namespace's processes and inotify instances to whoever made it, which
    // must not be root. Keeping the capabilities passes any rule against unprivileged namespaces.
    if (::prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 ||
        ::syscall(SYS_setresuid, -1, own.user, -1) < 0 || ::unshare(CLONE_NEWUSER) < 0) {
      return -1;
    }
    space.reset(::open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC));
    return space.get();
  };
  const auto fill = [&](pid_t child) {
    const auto users = identity_map(own.user, range ? std::optional{range->user} : std::nullopt);
    const auto groups = identity_map(own.group, range ? std::optional{range->group} : std::nullopt);
    return write_id_map(child, "uid_map", users) < 0 ? -1 : write_id_map(child, "gid_map", groups);
  };
  if (run_in_child(make, fill) < 0) {
    return system_failure(errno, "root cannot map a range of ids here");
  }
  return space;
}

struct Pipe {
  Fd reader{};
  Fd writer{};
};

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    return system_failure(errno, "Cannot make a pipe");
  }
  return Pipe{.reader = Fd{ends[0]}, .writer = Fd{ends[1]}};
}

Result<ChildProcess> run_map_program(const char* program, pid_t process,
                                     std::vector<std::string> arguments, const Fd& complaints) {
  arguments.insert(arguments.begin(), {program, std::to_string(process)});
  const int sink = complaints.get();
  auto child = ChildProcess::spawn(
      {.program = program, .arguments = std::move(arguments), .descriptors = {sink, sink, sink}});
  if (!child) {
    return system_failure(child.error().error, fmt::format("{} cannot be run", program));
  }
  return std::move(*child);
}

/// An ordinary user has two setuid programs write the maps, which they do for a living process.
Result<Fd> make_users_namespace(Owner own, Owner range) {
  HUTCH_LET(input, make_pipe());
  const int waiting = input.reader.get();
  const auto holder =
      ChildProcess::spawn({.program = "/bin/cat",
                           .arguments = {"cat"},
                           .descriptors = {waiting, waiting, waiting},
                           .prepare = [] { return ::unshare(CLONE_NEWUSER) == 0 ? 0 : errno; }});
  if (!holder) {
    return system_failure(holder.error().error, "no user namespace can be made");
  }
  const pid_t pid = holder->pid();
  HUTCH_LET(complaints, make_pipe());
  const auto users = run_map_program("/usr/bin/newuidmap", pid, identity_map(own.user, range.user),
                                     complaints.writer);
  const auto groups = run_map_program("/usr/bin/newgidmap", pid,
                                      identity_map(own.group, range.group), complaints.writer);
  if (!users || !groups) {
    return Failure{users ? groups.error() : users.error()};
  }
  complaints.writer.reset();
  // The pipe ends when both programs do. Only the maps show whether they have succeeded.
  HUTCH_LET(said, storage::read_small_file(complaints.reader.get(), "the output of newuidmap"));
  for (const char* name : {"uid_map", "gid_map"}) {
    HUTCH_LET(map, read_kernel_file(fmt::format("/proc/{}/{}", pid, name)));
    if (map.empty()) {
      const auto lines = split_fields(said, "\n");
      return fail(Errc::permission_denied, "{}",
                  lines.empty() ? "newuidmap or newgidmap failed" : lines.front());
    }
  }
  Fd space{::open(fmt::format("/proc/{}/ns/user", pid).c_str(), O_RDONLY | O_CLOEXEC)};
  if (!space) {
    return system_failure(errno, "the new user namespace cannot be opened");
  }
  return space;
}

std::string name_of_user(uid_t number) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  ::getpwuid_r(number, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(number);
}

Result<std::optional<std::uint32_t>> read_range(const char* file, std::string_view name) {
  const auto text = read_kernel_file(file);
  if (!text && text.error().code == Errc::resource_exhausted) {
    return Failure{text.error()};
  }
  return find_subordinate_range(text.value_or(""), name, ::geteuid());
}

/// A limit on the number of namespaces is reported as a full disk, and will not pass.
bool will_pass(const Result<Fd>& space) {
  return !space && space.error().code == Errc::resource_exhausted &&
         !tells_of_full_disk(space.error().message);
}

Result<HostIds> find_roots_ids(Owner own) {
  HostIds ids{.own = own};
  auto space = make_roots_namespace(own, roots_range);
  if (space) {
    ids.subordinate = roots_range;
  } else if (!will_pass(space)) {
    ids.shortfall = fmt::format(
        "{}. Run Hutch outside this user namespace, or as an ordinary user with subordinate ids",
        space.error().message);
    space = make_roots_namespace(own, std::nullopt);
  }
  if (will_pass(space)) {
    return Failure{space.error()};
  }
  ids.user_namespace = std::move(space).value_or(Fd{});
  return ids;
}

Result<HostIds> find_users_ids(Owner own) {
  HostIds ids{.own = own};
  const auto name = name_of_user(own.user);
  HUTCH_LET(users, read_range("/etc/subuid", name));
  HUTCH_LET(groups, read_range("/etc/subgid", name));
  if (!users || !groups) {
    ids.shortfall = fmt::format(
        "/etc/subuid and /etc/subgid give {0} no range of 65,535 ids. As root, run `apt-get "
        "install uidmap` and, with a range that nobody else has, `usermod --add-subuids "
        "100000-165535 "
        "--add-subgids 100000-165535 {0}`",
        name);
    return ids;
  }
  const Owner range{.user = *users, .group = *groups};
  auto space = make_users_namespace(own, range);
  if (will_pass(space)) {
    return Failure{space.error()};
  }
  if (space) {
    ids.subordinate = range;
    ids.user_namespace = std::move(*space);
  } else {
    ids.shortfall =
        fmt::format("{}. As root, run `apt-get install uidmap`, and let Hutch run setuid programs",
                    space.error().message);
  }
  return ids;
}

}  // namespace

Owner HostIds::on_host(Owner slots) const {
  const auto id = [&](std::uint32_t Owner::*kind) {
    const bool has_id = subordinate && slots.*kind > 0 && slots.*kind <= max_sandbox_id;
    return has_id ? *subordinate.*kind + slots.*kind - 1 : own.*kind;
  };
  return {.user = id(&Owner::user), .group = id(&Owner::group)};
}

Owner HostIds::slots(Owner on_host) const {
  const auto slot = [&](std::uint32_t Owner::*kind) -> std::uint32_t {
    // An id below the range wraps around to one above it.
    const bool in_range = subordinate && on_host.*kind - *subordinate.*kind < max_sandbox_id;
    return in_range ? on_host.*kind - *subordinate.*kind + 1 : 0;
  };
  return {.user = slot(&Owner::user), .group = slot(&Owner::group)};
}

Result<std::shared_ptr<const HostIds>> host_ids() {
  struct Known {
    std::mutex mutex;
    std::map<uid_t, std::shared_ptr<const HostIds>> by_user;
  };
  // Never destroyed, because a runtime with static storage removes its files at exit.
  static auto* const known = new Known;
  const std::scoped_lock lock{known->mutex};
  auto& ids = known->by_user[::geteuid()];
  if (!ids) {
    const auto unprivileged = sandbox_owner();
    HUTCH_LET(found, unprivileged ? find_roots_ids(*unprivileged)
                                  : find_users_ids({.user = ::geteuid(), .group = ::getegid()}));
    ids = std::make_shared<const HostIds>(std::move(found));
  }
  return ids;
}

std::optional<std::uint32_t> find_subordinate_range(std::string_view text, std::string_view name,
                                                    uid_t number) {
  for (const auto line : split_fields(text, "\n")) {
    const auto fields = split_fields(trim(line), ":");
    if (fields.size() == 3 && (fields[0] == name || parse_number<uid_t>(fields[0]) == number) &&
        parse_number<std::uint64_t>(fields[2]) >= max_sandbox_id) {
      return parse_number<std::uint32_t>(fields[1]);
    }
  }
  return std::nullopt;
}

}  // namespace hutch
