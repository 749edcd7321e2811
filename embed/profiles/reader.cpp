// Reads a configuration file into `Profiles`.

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include <hutch/embed/profiles/keys.hpp>
#include <hutch/embed/profiles/spelling.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch {
namespace {

using namespace config;

constexpr std::size_t max_file_bytes = std::size_t{1} << 20;

constexpr std::string_view example =
    "\n\n    sandbox = \"build\"\n\n    [profiles.build]\n    provider = \"local\"";

const Value* find_item(const Value& table, std::string_view key) {
  const auto found = std::find_if(table.items.begin(), table.items.end(),
                                  [&](const Value& item) { return same_word(item.key, key); });
  return found == table.items.end() ? nullptr : &*found;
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

Result<std::string> read_file(const std::filesystem::path& file) {
  const auto failure = [&](int number) {
    auto error = system_failure(number, "Cannot read the configuration file " + file.string());
    error.value().code = Errc::invalid_config;
    return error;
  };
  const Fd fd{::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd) {
    return failure(errno);
  }
  std::string bytes;
  std::array<char, 8192> buffer{};
  while (bytes.size() <= max_file_bytes) {
    const auto size =
        retry_interrupted([&] { return ::read(fd.get(), buffer.data(), buffer.size()); });
    if (size < 0) {
      return failure(errno);
    }
    if (size == 0) {
      break;
    }
    bytes.append(buffer.data(), size);
  }
  return bytes;
}

}  // namespace

Result<Profiles> Profiles::load(const std::filesystem::path& file, ProviderBuilders providers) {
  // No shell expands the tilde in `--config=~/hutch.toml` or in another program's settings.
  const char* home = std::getenv("HOME");
  const auto path = file.native().starts_with("~/") && home != nullptr
                        ? std::filesystem::path{home + file.native().substr(1)}
                        : file;
  HUTCH_LET(bytes, read_file(path));
  return read(bytes, path, std::move(providers));
}

Result<Profiles> Profiles::parse(std::string_view text, ProviderBuilders providers) {
  return read(text, "<config>", std::move(providers));
}

Result<Profiles> Profiles::read(std::string_view bytes, const std::filesystem::path& file,
                                ProviderBuilders providers) {
  if (bytes.size() > max_file_bytes) {
    return fail(Errc::invalid_config, "{}: a configuration can have at most {} MiB", file.string(),
                max_file_bytes >> 20);
  }
  HUTCH_LET(document, parse_document(bytes, file.native()));
  const auto* sandbox = find_item(document, "sandbox");
  if (sandbox != nullptr) {
    HUTCH_TRY(check_sandbox(*sandbox));
  }
  HUTCH_TRY(check_top_keys(document));
  const auto names = provider_names(providers);
  Profiles profiles{std::move(providers)};
  if (const auto* hosts = find_item(document, "hosts")) {
    HUTCH_LET(lists, read_host_lists(*hosts));
    profiles.host_lists_ = std::move(lists);
  }
  if (const auto* tables = find_item(document, "profiles")) {
    HUTCH_TRY(check_table(*tables, "[profiles.build]"));
    for (const auto& table : tables->items) {
      HUTCH_LET(profile, read_profile(table, file.parent_path(), profiles.host_lists_, names));
      HUTCH_TRY(profiles.add(std::move(profile)));
    }
  }
  if (sandbox != nullptr) {
    HUTCH_TRY(profiles.choose_default({"sandbox", sandbox->text, sandbox->place}));
  }
  return profiles;
}

}  // namespace hutch
