#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/messages/time.hpp>

namespace hutch::cli {

/// What a subcommand was given. Ask by an option's or a positional's name: "--cwd", "NAME".
/// The typed readers' errors name the option.
struct Arguments {
  std::map<std::string, std::vector<std::string>, std::less<>> given{};
  /// The trailing `PROGRAM ARGS...`.
  std::vector<std::string> command{};

  bool has(std::string_view name) const { return given.contains(name); }
  bool json() const { return has("--json"); }

  /// The last value given, or an empty one.
  std::string text(std::string_view name) const;
  std::vector<std::string> all(std::string_view name) const;

  Result<std::optional<Duration>> duration(std::string_view name) const;
  Result<std::optional<std::uint64_t>> size(std::string_view name) const;
  Result<std::optional<std::uint64_t>> integer(std::string_view name, std::uint64_t least,
                                               std::uint64_t most) const;
  Result<std::optional<double>> positive_number(std::string_view name) const;

  /// Each `KEY=VALUE` of a repeatable option. The last of a key wins.
  Result<std::map<std::string, std::string>> pairs(std::string_view name) const;
};

}  // namespace hutch::cli
