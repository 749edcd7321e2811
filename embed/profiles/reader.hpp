#pragma once

#include <optional>
#include <string>
#include <vector>

#include <hutch/embed/profiles/profile.hpp>
#include <hutch/embed/profiles/values.hpp>

namespace hutch::config {

/// What a file says.
struct Contents {
  /// The key `sandbox`, which is text, but may name no profile.
  std::optional<Value> sandbox{};
  HostLists host_lists{};
  std::vector<Profile> profiles{};
};

Result<Contents> read_contents(const Value& document, const std::filesystem::path& directory,
                               const std::vector<std::string>& providers);

/// The one of `providers` that the value names.
Result<std::string> read_provider(const Value& value, const std::vector<std::string>& providers);

/// Reads any key of a profile but `provider`.
Result<void> read_key(const Value& value, const Surroundings& around, Profile& profile);

}  // namespace hutch::config
