#include <algorithm>
#include <limits>
#include <optional>

#include <hutch/platform/text/accounts.hpp>
#include <hutch/platform/text/number.hpp>

namespace hutch {
namespace {

/// The fields of a line. Both files have the name first and the id third.
using AccountLine = std::vector<std::string_view>;

/// Keeps the empty parts.
std::vector<std::string_view> split_at(std::string_view text, char separator) {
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

/// The lines that have an id.
std::vector<AccountLine> read_accounts(std::string_view file) {
  std::vector<AccountLine> lines;
  for (const std::string_view text : split_at(file, '\n')) {
    AccountLine line = split_at(text, ':');
    line.resize(7);
    if (parse_id(line[2])) {
      lines.push_back(std::move(line));
    }
  }
  return lines;
}

const AccountLine* find_line(const std::vector<AccountLine>& lines, std::string_view wanted) {
  const auto id = parse_id(wanted);
  const auto found = std::ranges::find_if(lines, [&](const AccountLine& line) {
    return id ? parse_id(line[2]) == id : line[0] == wanted;
  });
  return found != lines.end() ? &*found : nullptr;
}

std::optional<Account> find_user(std::string_view wanted, std::string_view passwd) {
  const auto lines = read_accounts(passwd);
  if (const auto* line = find_line(lines, wanted)) {
    const std::string_view home = line->at(5);
    return Account{.name = std::string{line->at(0)},
                   .uid = parse_id(line->at(2)).value_or(0),
                   .gid = parse_id(line->at(3)).value_or(0),
                   .home = std::string{home.starts_with('/') ? home : "/"}};
  }
  const auto id = parse_id(wanted);
  if (wanted == "root" || id == 0U) {
    return Account{};
  }
  if (id) {
    return Account{.name = std::string{wanted}, .uid = *id, .home = "/"};
  }
  return std::nullopt;
}

}  // namespace

tl::expected<Account, UnknownAccount> find_account(std::string_view wanted, std::string_view passwd,
                                                   std::string_view groups) {
  const auto parts = split_at(wanted, ':');
  auto account = find_user(parts[0].empty() ? "0" : parts[0], passwd);
  if (!account || parts.size() > 2) {
    return tl::unexpected{UnknownAccount::user};
  }
  const auto lines = read_accounts(groups);
  for (const AccountLine& group : lines) {
    if (std::ranges::count(split_at(group[3], ','), account->name) > 0) {
      account->groups.push_back(parse_id(group[2]).value_or(0));
    }
  }
  if (parts.size() == 2 && !parts[1].empty()) {
    const auto* group = find_line(lines, parts[1]);
    const std::string_view number = parts[1] == "root" ? "0" : parts[1];
    const auto id = parse_id(group != nullptr ? group->at(2) : number);
    if (!id) {
      return tl::unexpected{UnknownAccount::group};
    }
    account->gid = *id;
  }
  return std::move(*account);
}

}  // namespace hutch
