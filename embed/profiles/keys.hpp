#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/embed/profiles/profiles.hpp>
#include <hutch/embed/profiles/values.hpp>

namespace hutch::config {

/// One key of a profile.
struct Key {
  std::string_view name{};
  /// Those of Hutch's own providers that take it, with ", " between them. Empty for all.
  std::string_view providers{};
  /// Replaces a single value, and adds to a list or a table.
  Result<void> (*read)(const Value&, const Surroundings&, Profile&) = nullptr;
  /// The value as TOML. Empty if the profile does not set it.
  std::string (*write)(const Profile&) = nullptr;
};

/// Every key but `provider`, which the meaning of the others depends on.
std::span<const Key> profile_keys();

/// Null if there is none.
const Key* find_key(std::string_view name);

/// The providers that come with Hutch, whether this program has them or not.
std::vector<std::string> known_providers();

/// An application's own provider is taken to use every key.
bool applies(const Key& key, std::string_view provider);

/// Why the profile's provider cannot have what the profile says under `key`. Empty if it can.
std::string misfit(const Key& key, const Profile& profile);

/// The known providers, and then the application's own.
std::vector<std::string> provider_names(const ProviderBuilders& builders);

/// The one of `providers` that the value names.
Result<std::string> read_provider(const Value& value, const std::vector<std::string>& providers);

/// Reads any key of a profile but `provider`.
Result<void> read_key(const Value& value, const Surroundings& around, Profile& profile);

}  // namespace hutch::config
