#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/embed/profiles/profile.hpp>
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

}  // namespace hutch::config
