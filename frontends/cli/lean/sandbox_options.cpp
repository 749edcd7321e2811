#include <cstdlib>
#include <filesystem>

#include <hutch/frontends/cli/lean/sandbox_options.hpp>
#include <hutch/frontends/cli/program.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::cli {
namespace {

/// A flag that sets one key of the default profile.
struct SettingFlag {
  std::string key{};
  Option option{};
};

/// The profile comes first, because the others change it.
std::vector<SettingFlag> setting_flags() {
  return {
      {"sandbox", {"--profile", "NAME", "Use this profile of the configuration"}},
      {"provider", {"--provider", "NAME", "local (the default), monty, docker, e2b or host"}},
      {"template", {"--template", "NAME", "Use this root file system; see 'hutch template'"}},
      {"mounts",
       {"--mount", "HOST:GUEST[:ro]", "Show a host directory in the sandbox", /*repeatable=*/true}},
      {"allow",
       {"--allow", "HOST[:PORT]", "Let commands reach a host, *.DOMAIN, or * for any public one",
        /*repeatable=*/true}},
      {"memory", {"--memory", "SIZE", "Limit memory, such as 256M"}},
      {"pids", {"--pids", "N", "Limit processes and threads"}},
      {"cpus", {"--cpus", "N", "Limit processor time to this many cores, such as 0.5"}},
      {"disk", {"--disk", "SIZE", "Limit the sandbox's own files, such as 1G"}},
  };
}

std::string config_file(const Arguments& arguments) {
  if (arguments.has("--config")) {
    return arguments.text("--config");
  }
  const char* variable = std::getenv("HUTCH_CONFIG");
  return variable != nullptr ? variable : "";
}

Result<Profiles> load(const std::string& file, const Arguments& arguments) {
  HUTCH_LET(profiles, file.empty() ? Result<Profiles>{Profiles{linked_providers()}}
                                   : Profiles::load(file, linked_providers()));
  auto settings = settings_from_environment();
  for (const auto& flag : setting_flags()) {
    for (auto& value : arguments.all(flag.option.name)) {
      settings.push_back({.key = flag.key, .value = std::move(value), .origin = flag.option.name});
    }
  }
  HUTCH_TRY(profiles.override_default(settings));
  return std::move(profiles);
}

}  // namespace

std::vector<Option> sandbox_options() {
  std::vector<Option> options{{"--config", "FILE", "Read profiles from this TOML file"}};
  for (auto& flag : setting_flags()) {
    options.push_back(std::move(flag.option));
  }
  return options;
}

Result<Profiles> profiles_from(const Arguments& arguments) {
  const auto file = config_file(arguments);
  // A pipe can be read only once, so the program that knows every provider must be the one.
  if (std::error_code ignored; !file.empty() && std::filesystem::is_other(file, ignored)) {
    HUTCH_TRY(need_full_program());
  }
  auto profiles = load(file, arguments);
  if (!profiles) {
    // What is unknown here may be known there. If that program is absent, this error stands.
    (void)need_full_program();
  } else if (const Profile* profile = profiles->default_profile();
             profile != nullptr && !linked_providers().contains(profile->provider)) {
    HUTCH_TRY(need_full_program());
  }
  return profiles;
}

}  // namespace hutch::cli
