#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/guest/program/users.hpp>
#include <hutch/storage/owner.hpp>

namespace hutch::guest {

bool set_capabilities(Capabilities permitted, Capabilities effective) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, 2> halves{};
  for (std::size_t index = 0; index < halves.size(); ++index) {
    halves[index].permitted = static_cast<std::uint32_t>(permitted >> (32 * index));
    halves[index].effective = static_cast<std::uint32_t>(effective >> (32 * index));
  }
  return ::syscall(SYS_capset, &header, halves.data()) == 0;
}

bool act_as_subreaper() {
  return set_capabilities(helpers_capabilities, capabilities_of(::getuid()) | capability(CAP_KILL));
}

bool take_ids(const Account& account) {
  const bool keeps_groups = account.uid == ::getuid() && account.groups.empty();
  return ::prctl(PR_SET_KEEPCAPS, 1) == 0 &&
         (keeps_groups || ::setgroups(account.groups.size(), account.groups.data()) == 0) &&
         ::setresgid(account.gid, account.gid, account.gid) == 0 &&
         ::setresuid(account.uid, account.uid, account.uid) == 0 &&
         // A new identity makes a process as dumpable as the sysctl fs.suid_dumpable says.
         ::prctl(PR_SET_DUMPABLE, 0) == 0;
}

tl::expected<Account, int> look_up_account(std::string_view wanted, bool several_users) {
  auto account = find_account(wanted, read_text("/etc/passwd"), read_text("/etc/group"));
  if (!account) {
    return tl::unexpected{ESRCH};
  }
  if (several_users) {
    std::erase_if(account->groups, [](std::uint32_t id) { return id > max_sandbox_id; });
    if (account->uid > max_sandbox_id || account->gid > max_sandbox_id) {
      return tl::unexpected{ESRCH};
    }
    return std::move(*account);
  }
  const bool names_group = wanted.find(':') != std::string_view::npos;
  if (account->uid != ::getuid() || (names_group && account->gid != ::getgid())) {
    return tl::unexpected{ENOTSUP};
  }
  return std::move(*account);
}

std::string read_text(const char* path) {
  constexpr std::size_t max_bytes = std::size_t{4} << 20;
  const Fd file{::open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
  struct stat status {};
  std::string text;
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return text;
  }
  std::array<char, 4096> buffer;
  for (ssize_t size = 0;
       text.size() < max_bytes && (size = ::read(file.get(), buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), static_cast<std::size_t>(size));
  }
  return text;
}

}  // namespace hutch::guest
