#include <hutch/embed/all_providers/all_providers.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/providers/e2b/e2b.hpp>
#include <hutch/storage/disk.hpp>

namespace hutch {
namespace {

std::shared_ptr<Provider> build_docker(const Profile& profile, const SessionContext& session) {
  return docker_sandbox(docker_options(profile, session));
}

Result<std::shared_ptr<Provider>> build_e2b(const Profile& profile, const SessionContext& session) {
  std::string key;
  if (!profile.e2b.key_file.empty()) {
    HUTCH_LET(text, storage::read_small_file(profile.e2b.key_file));
    key = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
    if (key.empty()) {
      return fail(Errc::invalid_config, "The key file {} is empty", profile.e2b.key_file.string());
    }
  }
  return e2b_sandbox({.id = session.id,
                      .url = profile.e2b.url,
                      .api_key = key,
                      .template_name = profile.template_name,
                      .env = profile.env,
                      .working_directory = profile.working_directory,
                      .allow = profile.allow});
}

}  // namespace

DockerOptions docker_options(const Profile& profile, const SessionContext& session) {
  DockerOptions options{.id = session.id,
                        .env = profile.env,
                        .working_directory = profile.working_directory,
                        .mounts = profile.mounts,
                        .limits = profile.limits,
                        .network = profile.docker.network,
                        .user = profile.docker.user,
                        .runtime = profile.docker.runtime};
  if (!profile.image.empty()) {
    options.image = profile.image;
  }
  return options;
}

ProviderBuilders all_providers() {
  auto providers = standard_providers();
  providers.emplace("docker", build_docker);
  providers.emplace("e2b", build_e2b);
  return providers;
}

Result<void> pull_image(Profiles& profiles, std::string_view name, const PullOptions& options,
                        const LogSink& log) {
  const Profile* found = profiles.find(name);
  if (found == nullptr || found->provider != "local" || found->image.empty()) {
    return {};
  }
  Profile profile = *found;
  HUTCH_LET(info, Templates{}.find_or_pull(std::exchange(profile.image, ""), options));
  if (log && !info.notice.empty()) {
    log({LogLevel::warning, info.notice});
  }
  profile.template_name = info.name;
  return profiles.add(std::move(profile));
}

Result<void> pull_images(Profiles& profiles, const PullOptions& options, const LogSink& log) {
  for (const std::string& name : profiles.names()) {
    HUTCH_TRY(pull_image(profiles, name, options, log));
  }
  return {};
}

}  // namespace hutch
