#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <utility>

#include <hutch/frontends/cli/subcommand.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/platform/text/number.hpp>

namespace hutch::cli {
namespace {

/// The key is whether the file is outside lean/, and then its path. The order in which files
/// register would depend on how they were compiled and linked.
using Registry = std::multimap<std::pair<bool, std::string_view>, std::vector<Subcommand> (*)()>;

Registry& registry() {
  static Registry describers;
  return describers;
}

template <class T, class Parse>
Result<std::optional<T>> read(const Arguments& arguments, std::string_view name, Parse parse) {
  if (!arguments.has(name)) {
    return std::nullopt;
  }
  const Result<T> value = parse(arguments.text(name));
  if (!value) {
    return fail(Errc::invalid_argument, "{}: {}", name, value.error().message);
  }
  return *value;
}

}  // namespace

Registration::Registration(std::vector<Subcommand> (*describe)(), std::string_view file) {
  const bool is_lean = file.substr(0, file.rfind('/')).ends_with("lean");
  registry().emplace(std::pair{!is_lean, file}, describe);
}

std::vector<Subcommand> registered_subcommands() {
  std::vector<Subcommand> subcommands;
  for (const auto& [place, describe] : registry()) {
    std::ranges::move(describe(), std::back_inserter(subcommands));
  }
  return subcommands;
}

std::vector<Option> operator+(std::vector<Option> first, const std::vector<Option>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string Arguments::text(std::string_view name) const {
  const auto values = all(name);
  return values.empty() ? std::string{} : values.back();
}

std::vector<std::string> Arguments::all(std::string_view name) const {
  const auto found = given.find(name);
  return found == given.end() ? std::vector<std::string>{} : found->second;
}

Result<std::optional<Duration>> Arguments::duration(std::string_view name) const {
  return read<Duration>(*this, name, parse_duration);
}

Result<std::optional<std::uint64_t>> Arguments::size(std::string_view name) const {
  return read<std::uint64_t>(*this, name, parse_size);
}

Result<std::optional<std::uint64_t>> Arguments::integer(std::string_view name, std::uint64_t least,
                                                        std::uint64_t most) const {
  return read<std::uint64_t>(*this, name, [&](std::string_view value) -> Result<std::uint64_t> {
    const auto number = parse_number<std::uint64_t>(value);
    if (!number || *number < least || *number > most) {
      return fail(Errc::invalid_argument, "'{}' is not a whole number from {} to {}", value, least,
                  most);
    }
    return *number;
  });
}

Result<std::optional<double>> Arguments::positive_number(std::string_view name) const {
  return read<double>(*this, name, [](std::string_view value) -> Result<double> {
    const double number = parse_number<double>(value).value_or(0);
    if (!std::isfinite(number) || number <= 0) {
      return fail(Errc::invalid_argument, "'{}' is not a number above zero, such as 2 or 0.5",
                  value);
    }
    return number;
  });
}

Result<std::map<std::string, std::string>> Arguments::pairs(std::string_view name) const {
  std::map<std::string, std::string> pairs;
  for (const auto& pair : all(name)) {
    const auto equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return fail(Errc::invalid_argument, "{}: '{}' is not of the form NAME=VALUE", name, pair);
    }
    pairs[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return pairs;
}

}  // namespace hutch::cli
