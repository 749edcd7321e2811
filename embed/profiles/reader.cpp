#include <algorithm>
#include <array>
#include <set>

#include <hutch/embed/profiles/keys.hpp>
#include <hutch/embed/profiles/reader.hpp>
#include <hutch/embed/profiles/spelling.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::config {
namespace {

constexpr std::string_view example =
    "\n\n    sandbox = \"build\"\n\n    [profiles.build]\n    provider = \"local\"";

// What other tools call a key, where no guess from the spelling would find it.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> other_names{{
    {"machine", "provider"},
    {"workdir", "working_directory"},
    {"cwd", "working_directory"},
    {"environment", "env"},
    {"volumes", "mounts"},
    {"ram", "memory"},
    {"hosts", "allow"},
    {"api_key", "key_file"},
}};

const Value* find_item(const Value& table, std::string_view key) {
  const auto found = std::find_if(table.items.begin(), table.items.end(),
                                  [&](const Value& item) { return same_word(item.key, key); });
  return found == table.items.end() ? nullptr : &*found;
}

Failure refuse_unknown_key(const Value& value, std::string_view provider) {
  if (same_word(value.key, "sandbox")) {
    return refuse(value, "'sandbox' is inside a profile here. Move it above the first [table]");
  }
  if (same_word(value.key, "maxSandboxes")) {
    return refuse(value, "'{}' is gone, because there is no pool. Remove it", value.key);
  }
  std::vector<std::string> all{"provider", "limits"};
  std::vector<std::string> fitting{"provider"};
  for (const auto& key : profile_keys()) {
    all.emplace_back(key.name);
    if (applies(key, provider)) {
      fitting.emplace_back(key.name);
    }
  }
  auto guess = nearest(value.key, all);
  for (const auto& [other, ours] : other_names) {
    guess = same_word(value.key, other) ? ours : guess;
  }
  return refuse(value, "unknown key '{}'. Did you mean '{}'? A profile of '{}' takes: {}",
                value.key, guess, provider, join(fitting));
}

// A profile's entries, with those of its `limits` table among them.
Result<std::vector<const Value*>> entries_of(const Value& table) {
  const std::vector<std::string> limits{"memory", "pids", "cpus", "disk"};
  std::vector<const Value*> entries;
  for (const auto& item : table.items) {
    if (!same_word(item.key, "limits")) {
      entries.push_back(&item);
      continue;
    }
    HUTCH_TRY(check_table(item, "{ memory = \"512M\" }"));
    for (const auto& limit : item.items) {
      if (std::find(limits.begin(), limits.end(), fold(limit.key)) == limits.end()) {
        return refuse(limit, "{}", unknown("limit", limit.key, limits));
      }
      entries.push_back(&limit);
    }
  }
  return entries;
}

Result<Profile> read_profile(const Value& table, const std::filesystem::path& directory,
                             const HostLists& lists, const std::vector<std::string>& providers) {
  HUTCH_TRY(check_table(table, "[profiles.build]"));
  Profile profile{.name = std::string{trim(table.key)}};
  if (profile.name.empty() || fold(profile.name) == "none") {
    return refuse(table, "a profile cannot be called '{}'. Choose another name", profile.name);
  }
  const auto* provider = find_item(table, "provider");
  if (provider != nullptr) {
    HUTCH_LET(name, read_provider(*provider, providers));
    profile.provider = name;
  } else if (const auto namesake = read_provider({.text = profile.name}, providers)) {
    profile.provider = *namesake;
  }
  HUTCH_LET(entries, entries_of(table));
  std::set<const Key*> seen;
  for (const auto* entry : entries) {
    if (entry == provider) {
      continue;
    }
    HUTCH_TRY(read_key(*entry, {directory, lists, profile.provider}, profile));
    if (const auto* key = find_key(entry->key); !seen.insert(key).second) {
      return refuse(*entry, "'{}' is given twice", key->name);
    }
  }
  return profile;
}

Result<void> check_sandbox(const Value& value) {
  if (value.kind == Value::Kind::table) {
    return refuse(value,
                  "'sandbox' is a table, but it must name a profile. Write a profile instead:{}\n\n"
                  "Of the fleet-style keys, 'machine' is now the profile's 'provider', 'workdir' "
                  "belongs to the provider, as the profile's 'working_directory', and "
                  "'maxSandboxes' is gone because there is no pool",
                  example);
  }
  if (value.kind != Value::Kind::text) {
    return refuse(
        value,
        "'sandbox' is {}, but it must name a profile, for example sandbox = \"local\". To "
        "disable sandboxes, write sandbox = \"none\"",
        describe(value.kind));
  }
  return {};
}

Result<void> check_top_keys(const Value& document) {
  const std::vector<std::string> names{"sandbox", "profiles", "hosts"};
  HUTCH_TRY(check_table(document, ""));
  for (const auto& item : document.items) {
    if (std::find(names.begin(), names.end(), fold(item.key)) != names.end()) {
      continue;
    }
    if (find_key(item.key) != nullptr || same_word(item.key, "provider")) {
      return refuse(item, "'{}' belongs in a profile, such as:{}", item.key, example);
    }
    return refuse(item, "{}", unknown("key", item.key, names));
  }
  return {};
}

Result<HostLists> read_host_lists(const Value& table) {
  HUTCH_TRY(check_table(table, "[hosts]"));
  HostLists lists;
  for (const auto& item : table.items) {
    HUTCH_LET(rules, read_hosts(item, lists));
    lists.emplace(fold(item.key), std::move(rules));
  }
  return lists;
}

}  // namespace

Result<Contents> read_contents(const Value& document, const std::filesystem::path& directory,
                               const std::vector<std::string>& providers) {
  Contents contents;
  if (const auto* sandbox = find_item(document, "sandbox")) {
    HUTCH_TRY(check_sandbox(*sandbox));
    contents.sandbox = *sandbox;
  }
  HUTCH_TRY(check_top_keys(document));
  if (const auto* hosts = find_item(document, "hosts")) {
    HUTCH_LET(lists, read_host_lists(*hosts));
    contents.host_lists = std::move(lists);
  }
  if (const auto* profiles = find_item(document, "profiles")) {
    HUTCH_TRY(check_table(*profiles, "[profiles.build]"));
    for (const auto& table : profiles->items) {
      HUTCH_LET(profile, read_profile(table, directory, contents.host_lists, providers));
      contents.profiles.push_back(std::move(profile));
    }
  }
  return contents;
}

Result<std::string> read_provider(const Value& value, const std::vector<std::string>& providers) {
  HUTCH_LET(name, read_name(value));
  for (const auto& provider : providers) {
    if (fold(provider) == fold(name)) {
      return provider;
    }
  }
  return refuse(value, "{}", unknown("provider", name, providers));
}

Result<void> read_key(const Value& value, const Surroundings& around, Profile& profile) {
  const auto* key = find_key(value.key);
  if (key == nullptr) {
    return refuse_unknown_key(value, profile.provider);
  }
  HUTCH_TRY(key->read(value, around, profile));
  if (const auto problem = misfit(*key, profile); !problem.empty()) {
    return refuse(value, "{}", problem);
  }
  return {};
}

}  // namespace hutch::config
