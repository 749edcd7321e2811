#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <tl/expected.hpp>

namespace hutch {

struct Account {
  std::string name = "root";
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::string home = "/root";
  /// The groups that list it as a member.
  std::vector<std::uint32_t> groups{};
};

enum class UnknownAccount : std::uint8_t { user, group };

/// Looks `USER[:GROUP]`, each a name or a number, up in the text of /etc/passwd and /etc/group.
/// Root and any number are known without an entry. An empty user is root.
tl::expected<Account, UnknownAccount> find_account(std::string_view wanted, std::string_view passwd,
                                                   std::string_view groups);

}  // namespace hutch
