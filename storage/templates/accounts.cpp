#include <limits>
#include <optional>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/number.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/templates/accounts.hpp>

namespace hutch::storage {
namespace {

/// The fields of a line. Both files have the name first and the id third.
using Account = std::vector<std::string_view>;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; end != std::string_view::npos;) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end == std::string_view::npos ? 0 : end + 1);
  }
  return parts;
}

std::optional<std::uint32_t> parse_id(std::string_view text) {
  const auto id = parse_number<std::uint32_t>(text);
  if (id && *id > std::numeric_limits<std::int32_t>::max()) {
    return std::nullopt;
  }
  return id;
}

std::optional<Account> find_account(std::string_view file, std::string_view wanted) {
  const auto id = parse_id(wanted);
  for (const std::string_view line : split(file, '\n')) {
    Account account = split(line, ':');
    account.resize(7);
    if (const auto own = parse_id(account[2]); own && (id ? own == id : account[0] == wanted)) {
      return account;
    }
  }
  return std::nullopt;
}

Result<TemplateUser> find_user(std::string_view wanted, std::string_view passwd) {
  if (const auto account = find_account(passwd, wanted)) {
    const std::string_view home = account->at(5);
    return TemplateUser{.name = std::string{account->at(0)},
                        .uid = *parse_id(account->at(2)),
                        .gid = parse_id(account->at(3)).value_or(0),
                        .home = std::string{home.starts_with('/') ? home : "/"}};
  }
  const auto id = parse_id(wanted);
  if (wanted == "root" || id == 0U) {
    return TemplateUser{};
  }
  if (id) {
    return TemplateUser{.name = std::string{wanted}, .uid = *id, .home = "/"};
  }
  return fail(Errc::invalid_argument, "Its /etc/passwd has no user {}", quoted_path(wanted));
}

}  // namespace

Result<TemplateUser> resolve_user(std::string_view wanted, std::string_view passwd,
                                  std::string_view groups) {
  const auto parts = split(wanted, ':');
  HUTCH_LET(user, find_user(parts[0].empty() ? "0" : parts[0], passwd));
  if (parts.size() < 2 || parts[1].empty()) {
    return user;
  }
  const auto group = find_account(groups, parts[1]);
  const auto id = parse_id(group ? group->at(2) : parts[1] == "root" ? "0" : parts[1]);
  if (!id) {
    return fail(Errc::invalid_argument, "Its /etc/group has no group {}", quoted_path(parts[1]));
  }
  user.gid = *id;
  return user;
}

}  // namespace hutch::storage
