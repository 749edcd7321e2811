#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/embed/profiles/profile.hpp>
#include <hutch/embed/sandbox_spec.hpp>

namespace hutch {

/// Makes a session's provider from a profile that is already narrowed to it.
using ProviderBuilder =
    std::function<Result<std::shared_ptr<Provider>>(const Profile&, const SessionContext&)>;

/// The providers that a program has, by name.
using ProviderBuilders = std::map<std::string, ProviderBuilder, std::less<>>;

/// `local`, `monty`, `host` and `files`. `all_providers` adds `docker` and `e2b`, and a program
/// can add its own.
ProviderBuilders standard_providers();

/// One key of the default profile, given as text by a flag or a variable.
struct Setting {
  /// A profile's key, such as "memory", or "sandbox" to choose the default profile.
  std::string key{};
  /// For "env" (`K=V`), "mounts" (`HOST:GUEST[:ro]`) and "allow", one entry to add.
  std::string value{};
  /// What to call it in an error, such as "--memory".
  std::string origin{};
};

/// What HUTCH_PROFILE, HUTCH_PROVIDER, HUTCH_MEMORY, HUTCH_PIDS, HUTCH_CPUS, HUTCH_DISK,
/// HUTCH_CGROUP, HUTCH_ALLOW, HUTCH_UPSTREAM_PROXY and HUTCH_TEMPLATE say.
std::vector<Setting> settings_from_environment();

/// A configuration: named profiles, and which is the default. Loading builds and probes nothing.
class Profiles {
 public:
  /// One built-in profile for each provider, with `local` as the default.
  explicit Profiles(ProviderBuilders providers = standard_providers());

  /// Reads a TOML file. Relative host paths in it start at its directory.
  static Result<Profiles> load(const std::filesystem::path& file,
                               ProviderBuilders providers = standard_providers());

  /// Reads TOML text. Relative host paths in it start at the current directory.
  static Result<Profiles> parse(std::string_view text,
                                ProviderBuilders providers = standard_providers());

  /// Lays settings over the default profile, later ones over earlier ones: the environment's,
  /// then the flags. An error changes nothing.
  Result<void> override_default(const std::vector<Setting>& settings);

  /// For a program whose clients choose their profile. Gives each built-in profile the limits and
  /// expiry of the default one, and withholds those whose provider could not enforce them.
  void extend_default_limits();

  /// Adds a profile that was built in code, or replaces the one of that name.
  Result<void> add(Profile profile);

  /// Null if sandboxes are disabled.
  const Profile* default_profile() const;

  /// The profile of that name, or the default one for an empty name. Null if there is none.
  const Profile* find(std::string_view name) const;

  /// The names that a session may ask for, sorted. The unconfined `host` is among them only if
  /// the configuration names it.
  std::vector<std::string> names() const;

  /// What a session gets: its profile's provider, hooks and limits, narrowed as it asks.
  Result<SandboxSpec> build(const SessionContext& session) const;

  /// `build` on a copy of these profiles, for `RuntimeOptions::sandbox`. Empty if sandboxes are
  /// disabled.
  SessionCallback callback() const;

 private:
  static Result<Profiles> read(std::string_view bytes, const std::filesystem::path& file,
                               ProviderBuilders providers);
  Result<void> apply(const std::vector<Setting>& settings);
  Result<void> choose_default(const Setting& setting);
  Result<void> choose_provider(const Setting& setting);

  ProviderBuilders providers_;
  /// By their names in lower case.
  std::map<std::string, Profile, std::less<>> built_in_;
  std::map<std::string, Profile, std::less<>> configured_;
  /// The built-in profiles that could not keep the default one's limits, and why.
  std::map<std::string, std::string, std::less<>> withheld_;
  std::map<std::string, HostRules, std::less<>> host_lists_;
  /// Empty if sandboxes are disabled.
  std::string default_ = "local";
};

}  // namespace hutch
