#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <optional>
#include <string>

#include <hutch/providers/parts/guest/program/command.hpp>
#include <hutch/providers/parts/guest/program/held_groups.hpp>
#include <hutch/providers/parts/guest/program/users.hpp>

namespace hutch::guest {
namespace {

// All that the child needs, worked out beforehand because it borrows this process's memory.
struct Plan {
  const char* directory = nullptr;
  std::string_view user{};
  /// Whom the child must become, if anyone.
  std::optional<Account> account{};
  /// What `variables` points to, beyond the request's own.
  std::array<std::string, 3> account_variables{};
  std::vector<char*> arguments{};
  std::vector<char*> variables{};
  std::string_view search_path = "/usr/local/bin:/usr/bin:/bin";
  /// Stdin, stdout and stderr. Without one, the subreaper's /dev/null stays in place.
  std::array<int, 3> streams{-1, -1, -1};
  bool on_terminal = false;
  std::uint64_t max_file_size = no_limit;
  /// Set by the child.
  std::optional<Failed> failure{};
};

bool split_text(std::string_view text, const Run& run, Plan& plan) {
  if (!text.ends_with('\0')) {
    return false;
  }
  plan.directory = text.data();
  text.remove_prefix(text.find('\0') + 1);
  plan.user = text.substr(0, text.find('\0'));
  plan.arguments.reserve(run.arguments + 1);
  plan.variables.reserve(run.variables + plan.account_variables.size() + 1);
  for (auto at = plan.user.size() + 1; at < text.size(); at = text.find('\0', at) + 1) {
    auto* word = const_cast<char*>(&text[at]);
    if (plan.arguments.size() < run.arguments) {
      plan.arguments.push_back(word);
      continue;
    }
    plan.variables.push_back(word);
    if (constexpr std::string_view name = "PATH="; text.substr(at).starts_with(name)) {
      plan.search_path = word + name.size();
    }
  }
  plan.arguments.push_back(nullptr);
  return plan.arguments.front() != nullptr;
}

void add_account_variables(const Account& account, Plan& plan) {
  plan.account_variables = {"HOME=" + account.home, "USER=" + account.name,
                            "LOGNAME=" + account.name};
  for (auto& variable : plan.account_variables) {
    const auto name = std::string_view{variable}.substr(0, variable.find('=') + 1);
    const auto has_name = [&](std::string_view given) { return given.starts_with(name); };
    if (std::ranges::none_of(plan.variables, has_name)) {
      plan.variables.push_back(variable.data());
    }
  }
}

/// Returns zero or an errno.
int choose_user(const CommandSettings& settings, Plan& plan) {
  if (!plan.user.empty()) {
    auto account = look_up_account(plan.user, settings.several_users);
    if (!account) {
      return account.error();
    }
    add_account_variables(*account, plan);
    if (settings.several_users) {
      plan.account = std::move(*account);
    }
  }
  plan.variables.push_back(nullptr);
  return 0;
}

std::string read_whole(const Fd& file) {
  struct stat status {};
  std::string text(::fstat(file.get(), &status) == 0 ? status.st_size : 0, '\0');
  const bool whole = ::pread(file.get(), text.data(), text.size(), 0) == status.st_size;
  return whole ? text : std::string{};
}

bool open_terminal(const Run& run, Fd& master, Fd& slave) {
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  const int locked = 0;
  master.reset(::open("/dev/ptmx", flags));
  if (!master || ::ioctl(master.get(), TIOCSPTLCK, &locked) != 0) {
    return false;
  }
  slave.reset(::ioctl(master.get(), TIOCGPTPEER, flags));
  termios modes{};
  if (!slave || ::tcgetattr(slave.get(), &modes) != 0) {
    return false;
  }
  modes.c_iflag |= IUTF8;
  const winsize size{.ws_row = run.rows, .ws_col = run.columns, .ws_xpixel = 0, .ws_ypixel = 0};
  return ::tcsetattr(slave.get(), TCSANOW, &modes) == 0 &&
         ::ioctl(slave.get(), TIOCSWINSZ, &size) == 0;
}

bool lower_limit(int resource, std::uint64_t value) {
  const rlimit limit{.rlim_cur = value, .rlim_max = value};
  // EPERM says that the inherited limit is lower already.
  return value == no_limit || ::setrlimit(resource, &limit) == 0 || errno == EPERM;
}

/// A terminal belongs to whoever opens it. A `chown` would not do, since the guest cannot answer a
/// watched call for its own children.
bool open_terminal_for(const Plan& plan, const Run& run, Fd& master, Fd& slave) {
  if (!plan.account) {
    return open_terminal(run, master, slave);
  }
  set_capabilities(helpers_capabilities, roots_capabilities);
  ::setfsuid(plan.account->uid);
  const bool opened = open_terminal(run, master, slave);
  const int error = errno;
  ::setfsuid(::getuid());
  if (::prctl(PR_SET_DUMPABLE, 0) != 0 || !act_as_subreaper()) {
    ::_exit(1);
  }
  errno = error;
  return opened;
}

// As under `sudo`, the command starts in its directory even if its user could not enter that.
bool prepare_for(const Account& account) {
  if (!set_capabilities(helpers_capabilities, roots_capabilities)) {
    return false;
  }
  // Root has no home yet in a sandbox without a template.
  if (account.uid == 0) {
    ::setfsgid(0);
    ::setfsuid(0);
    ::mkdir(account.home.c_str(), 0700);
  }
  return true;
}

bool become(const Account& account) {
  return take_ids(account) && set_capabilities(helpers_capabilities, capabilities_of(account.uid));
}

std::optional<Failed> prepare_child(const Plan& plan, const CommandSettings& settings) {
  ::setsid();
  if (plan.on_terminal && ::ioctl(plan.streams[0], TIOCSCTTY, 0) != 0) {
    return Failed{.step = Failed::Step::terminal, .error = errno};
  }
  for (int target = 0; target < 3; ++target) {
    if (plan.streams[target] >= 0 && ::dup2(plan.streams[target], target) < 0) {
      return Failed{.step = Failed::Step::process, .error = errno};
    }
  }
  if (plan.account && !prepare_for(*plan.account)) {
    return Failed{.step = Failed::Step::process, .error = errno};
  }
  if (::chdir(plan.directory) != 0) {
    return Failed{.step = Failed::Step::directory, .error = errno};
  }
  if (!join_groups(settings.cgroups) || !lower_limit(RLIMIT_NPROC, settings.max_processes) ||
      !lower_limit(RLIMIT_FSIZE, plan.max_file_size)) {
    return Failed{.step = Failed::Step::limits, .error = errno};
  }
  if (plan.account && !become(*plan.account)) {
    return Failed{.step = Failed::Step::process, .error = errno};
  }
  // The parent's check of the fence is not enough. A child that passes this one existed before the
  // deadline, so the freezer will find it.
  if (settings.fence != nullptr && settings.fence->has_passed()) {
    return Failed{.step = Failed::Step::fence};
  }
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  return std::nullopt;
}

// As execvpe, but with the command's own PATH and no falling back to a shell. Returns an errno.
int execute(const Plan& plan) {
  const std::string_view program = plan.arguments.front();
  if (program.find('/') != std::string_view::npos) {
    ::execve(program.data(), plan.arguments.data(), plan.variables.data());
    return errno;
  }
  int error = ENOENT;
  std::array<char, PATH_MAX> path;
  for (std::size_t at = 0; at <= plan.search_path.size();) {
    const auto entry = plan.search_path.substr(at, plan.search_path.find(':', at) - at);
    at += entry.size() + 1;
    const auto directory = entry.empty() ? "." : entry;
    if (directory.size() + 1 + program.size() >= path.size()) {
      continue;
    }
    char* end = std::ranges::copy(directory, path.data()).out;
    *end++ = '/';
    *std::ranges::copy(program, end).out = '\0';
    ::execve(path.data(), plan.arguments.data(), plan.variables.data());
    if (errno == EACCES) {
      error = ::access(path.data(), F_OK) == 0 ? EACCES : error;
    } else if (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG) {
      return errno;
    }
  }
  return error;
}

int report_unrunnable(const char* program, int error) {
  const bool missing = error == ENOENT || error == ENOTDIR;
  std::array<char, 512> line;
  const int size = std::snprintf(line.data(), line.size(), "hutch: %.300s: %s\n", program,
                                 missing ? "command not found" : ::strerrordesc_np(error));
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, line.data(), size);
  return missing ? 127 : 126;
}

[[noreturn]] void become_command(Plan& plan, const CommandSettings& settings) {
  plan.failure = prepare_child(plan, settings);
  if (plan.failure) {
    ::_exit(1);
  }
  const int error = execute(plan);
  if (error == E2BIG || error == ENOMEM) {
    plan.failure = Failed{.step = Failed::Step::process, .error = error};
    ::_exit(1);
  }
  ::_exit(report_unrunnable(plan.arguments.front(), error));
}

// Opaque to the optimizer, which cannot know that the child writes to `plan`.
[[gnu::noinline]] pid_t start_child(Plan& plan, const CommandSettings& settings) {
  const pid_t pid = ::vfork();
  if (pid == 0) {
    become_command(plan, settings);
  }
  asm volatile("" : : "r"(&plan) : "memory");
  return pid;
}

}  // namespace

std::variant<Launched, Failed> launch(const Run& run, std::string_view text,
                                      std::vector<Fd> attached, const CommandSettings& settings) {
  Plan plan{.on_terminal = (run.flags & Run::on_terminal) != 0, .max_file_size = run.max_file_size};
  const bool has_stdin = (run.flags & Run::has_stdin) != 0;
  const std::size_t pipes = plan.on_terminal ? 0 : (has_stdin ? 3 : 2);
  if (attached.size() != pipes + (text.empty() ? 1 : 0)) {
    return Failed{.error = EMFILE};
  }
  const std::string long_text = text.empty() ? read_whole(attached.back()) : std::string{};
  if (!split_text(text.empty() ? long_text : text, run, plan)) {
    return Failed{.error = EINVAL};
  }
  if (settings.error != 0) {
    return Failed{.step = Failed::Step::limits, .error = settings.error};
  }
  if (const int error = choose_user(settings, plan); error != 0) {
    return Failed{.step = Failed::Step::user, .error = error};
  }
  // The child checks the fence too, but the freezer could kill it as untraceable before it has said
  // why.
  if (settings.fence != nullptr && settings.fence->has_passed()) {
    return Failed{.step = Failed::Step::fence};
  }

  Launched launched;
  Fd slave;
  if (!plan.on_terminal) {
    plan.streams = {has_stdin ? attached[2].get() : -1, attached[0].get(), attached[1].get()};
  } else if (open_terminal_for(plan, run, launched.terminal, slave)) {
    plan.streams.fill(slave.get());
  } else {
    return Failed{.step = Failed::Step::terminal, .error = errno};
  }

  launched.pid = start_child(plan, settings);
  if (launched.pid < 0) {
    return Failed{.error = errno};
  }
  if (plan.failure) {
    ::waitpid(launched.pid, nullptr, 0);
    return *plan.failure;
  }
  return launched;
}

}  // namespace hutch::guest
