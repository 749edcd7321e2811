#include <linux/sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <string>

#include <hutch/providers/parts/guest/program/held_groups.hpp>

namespace hutch::guest {
namespace {

bool write_text(const Fd& file, std::string_view text) {
  return ::write(file.get(), text.data(), text.size()) == std::ssize(text);
}

}  // namespace

bool join_groups(const std::vector<Fd>& entrances) {
  return std::ranges::all_of(entrances, [](const Fd& group) { return write_text(group, "0"); });
}

HeldGroups::HeldGroups(const Configure& configure, std::vector<Fd> attached)
    : per_command_((configure.flags & Configure::per_command) != 0) {
  const auto take_last = [&](std::uint64_t flag) {
    Fd last;
    if ((configure.flags & flag) != 0 && !attached.empty()) {
      last = std::move(attached.back());
      attached.pop_back();
    }
    return last;
  };
  thawed_ = take_last(Configure::has_thawed);
  freezer_ = take_last(Configure::has_freezer);
  directory_ = take_last(Configure::has_directory);
  entrances_ = std::move(attached);
}

pid_t HeldGroups::fork_subreaper() {
  if (directory_ && !per_command_) {
    clone_args how{};
    how.flags = CLONE_INTO_CGROUP;
    how.exit_signal = SIGCHLD;
    how.cgroup = static_cast<std::uint64_t>(directory_.get());
    if (const auto pid = static_cast<pid_t>(::syscall(SYS_clone3, &how, sizeof how)); pid >= 0) {
      born_inside_ = pid == 0;
      return pid;
    }
    // The guest's own user lacks the right, as under root. The entrance has its opener's.
  }
  return ::fork();
}

std::vector<Fd> HeldGroups::settle_subreaper(int& error) {
  if (!per_command_ && !born_inside_ && !join_groups(entrances_)) {
    error = errno;
  }
  auto entrances = per_command_ ? std::move(entrances_) : std::vector<Fd>{};
  *this = {};
  return entrances;
}

bool HeldGroups::is_frozen() const {
  // It holds FREEZING, FROZEN or THAWED on v1, and 1 or 0 on v2.
  char first = 0;
  return freezer_ && ::pread(freezer_.get(), &first, 1, 0) == 1 && (first == 'F' || first == '1');
}

bool HeldGroups::subreapers_are_frozen() const {
  return !per_command_ && is_frozen();
}

void HeldGroups::let_die(pid_t process) const {
  if (thawed_ && is_frozen()) {
    write_text(thawed_, std::to_string(process));
  }
}

void HeldGroups::thaw() const {
  if (is_frozen()) {
    write_text(freezer_, thawed_ ? "THAWED" : "0");
  }
}

}  // namespace hutch::guest
