#include <algorithm>
#include <array>
#include <cstdlib>

#include <hutch/embed/profiles/keys.hpp>
#include <hutch/embed/profiles/profiles.hpp>
#include <hutch/embed/profiles/spelling.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/monty/monty.hpp>

namespace hutch {
namespace {

using config::fold;
using config::provider_names;

std::string first_misfit(const Profile& profile) {
  for (const auto& key : config::profile_keys()) {
    if (auto problem = config::misfit(key, profile); !problem.empty()) {
      return problem;
    }
  }
  return "";
}

/// The limits and expiry of `model`, without what `profile`'s provider has no way to use up.
void take_limits(const Profile& model, Profile& profile) {
  profile.limits = model.limits;
  profile.expiry = model.expiry;
  if (profile.provider == "local") {
    profile.cgroup = model.cgroup;
  } else if (profile.provider == "files") {
    profile.limits = {.disk = model.limits.disk};
  } else if (profile.provider == "monty") {
    const bool is_tighter = model.limits.memory && *model.limits.memory < MontyOptions{}.memory;
    // Monty runs on one core, so only a limit below one CPU restricts it.
    profile.limits = {.memory = is_tighter ? model.limits.memory : std::nullopt,
                      .cpus = model.limits.cpus < 1.0 ? model.limits.cpus : std::nullopt};
  }
  const bool can_pause = profile.provider != "files" && profile.provider != "monty";
  for (auto* action : {&profile.expiry.on_idle, &profile.expiry.on_lifetime}) {
    *action = *action == ExpiryAction::pause && !can_pause ? ExpiryAction::stop : *action;
  }
}

config::Value value_of(const Setting& setting) {
  return {.key = setting.key,
          .text = setting.value,
          .place = setting.origin.empty() ? setting.key : setting.origin};
}

const Setting* last_of(const std::vector<Setting>& settings, std::string_view key) {
  const auto found = std::find_if(settings.rbegin(), settings.rend(),
                                  [&](const Setting& setting) { return setting.key == key; });
  return found == settings.rend() ? nullptr : &*found;
}

}  // namespace

std::vector<Setting> settings_from_environment() {
  constexpr std::array<std::pair<const char*, const char*>, 10> variables{{
      {"HUTCH_PROFILE", "sandbox"},
      {"HUTCH_PROVIDER", "provider"},
      {"HUTCH_MEMORY", "memory"},
      {"HUTCH_PIDS", "pids"},
      {"HUTCH_CPUS", "cpus"},
      {"HUTCH_DISK", "disk"},
      {"HUTCH_CGROUP", "cgroup"},
      {"HUTCH_ALLOW", "allow"},
      {"HUTCH_UPSTREAM_PROXY", "upstream_proxy"},
      {"HUTCH_TEMPLATE", "template"},
  }};
  std::vector<Setting> settings;
  for (const auto& [variable, key] : variables) {
    const char* text = std::getenv(variable);
    const std::string_view separators = key == std::string_view{"allow"} ? ", " : "";
    for (std::string_view rest = text != nullptr ? text : ""; !rest.empty();) {
      const auto entry = rest.substr(0, rest.find_first_of(separators));
      if (!trim(entry).empty()) {
        settings.push_back({key, std::string{entry}, variable});
      }
      rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    }
  }
  return settings;
}

Profiles::Profiles(ProviderBuilders providers) : providers_(std::move(providers)) {
  for (const auto& name : provider_names(providers_)) {
    built_in_.emplace(fold(name), Profile{.name = name, .provider = name});
  }
}

Result<void> Profiles::override_default(const std::vector<Setting>& settings) {
  if (settings.empty()) {
    return {};
  }
  auto changed = *this;
  if (auto applied = changed.apply(settings); !applied) {
    applied.error().code = Errc::invalid_argument;
    return applied;
  }
  *this = std::move(changed);
  return {};
}

Result<void> Profiles::apply(const std::vector<Setting>& settings) {
  const std::filesystem::path here;
  const auto* chosen = last_of(settings, "sandbox");
  if (chosen != nullptr) {
    HUTCH_TRY(choose_default(*chosen));
  }
  // A provider is ignored if a later setting chose the profile. Otherwise HUTCH_PROVIDER=host would
  // leave `--profile local` unconfined.
  if (const auto* provider = last_of(settings, "provider");
      provider != nullptr && (chosen == nullptr || chosen < provider)) {
    HUTCH_TRY(choose_provider(*provider));
  }
  for (const auto& setting : settings) {
    if (setting.key == "sandbox" || setting.key == "provider" || default_.empty()) {
      continue;
    }
    auto& profile = configured_.try_emplace(default_, *default_profile()).first->second;
    // Both name the root file system, so each overrides the other.
    if (setting.key == "image" || setting.key == "template") {
      profile.image.clear();
      profile.template_name.clear();
    }
    HUTCH_TRY(config::read_key(value_of(setting), {here, host_lists_, profile.provider}, profile));
  }
  return {};
}

Result<void> Profiles::choose_default(const Setting& setting) {
  const auto name = fold(setting.value);
  if (name != "none" && !configured_.contains(name) && !built_in_.contains(name)) {
    auto choices = names();
    for (auto& other : config::known_providers()) {
      if (std::find(choices.begin(), choices.end(), other) == choices.end()) {
        choices.push_back(std::move(other));
      }
    }
    choices.emplace_back("none");
    return refuse(value_of(setting), "{}", config::unknown("profile", setting.value, choices));
  }
  default_ = name == "none" ? "" : name;
  return {};
}

Result<void> Profiles::choose_provider(const Setting& setting) {
  HUTCH_LET(provider, config::read_provider(value_of(setting), provider_names(providers_)));
  if (!configured_.contains(default_)) {
    default_ = fold(provider);
  }
  const auto profile = configured_.find(default_);
  if (profile == configured_.end()) {
    return {};
  }
  profile->second.provider = provider;
  if (const auto problem = first_misfit(profile->second); !problem.empty()) {
    return refuse(value_of(setting),
                  "in the profile '{}', {}. To leave that profile aside, use --profile {}",
                  profile->second.name, problem, provider);
  }
  return {};
}

void Profiles::extend_default_limits() {
  const auto model = configured_.find(default_);
  if (model == configured_.end()) {
    return;
  }
  for (auto& [key, profile] : built_in_) {
    take_limits(model->second, profile);
    if (auto problem = first_misfit(profile); !problem.empty() && !configured_.contains(key)) {
      withheld_.emplace(key, std::move(problem));
    }
  }
}

Result<void> Profiles::add(Profile profile) {
  const config::Value place{.text = profile.provider,
                            .place = "The profile '" + profile.name + "'"};
  auto name = fold(profile.name);
  if (name.empty() || name == "none") {
    return refuse(place, "a profile cannot have that name");
  }
  HUTCH_LET(provider, config::read_provider(place, provider_names(providers_)));
  profile.provider = provider;
  if (const auto problem = first_misfit(profile); !problem.empty()) {
    return refuse(place, "{}", problem);
  }
  configured_.insert_or_assign(std::move(name), std::move(profile));
  return {};
}

const Profile* Profiles::default_profile() const {
  return find({});
}

const Profile* Profiles::find(std::string_view name) const {
  const auto key = name.empty() ? default_ : fold(name);
  if (const auto found = configured_.find(key); found != configured_.end()) {
    return &found->second;
  }
  // These built-in profiles are withheld, because anyone who may open a session could otherwise
  // escape the sandbox or its limits by naming one.
  const bool withheld = (key == "host" || withheld_.contains(key)) && key != default_;
  const auto found = built_in_.find(key);
  return found == built_in_.end() || withheld ? nullptr : &found->second;
}

std::vector<std::string> Profiles::names() const {
  std::vector<std::string> names;
  names.reserve(configured_.size() + built_in_.size());
  for (const auto& entry : configured_) {
    names.push_back(entry.second.name);
  }
  for (const auto& [key, profile] : built_in_) {
    if (find(key) == &profile && providers_.contains(profile.provider)) {
      names.push_back(profile.name);
    }
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace hutch
