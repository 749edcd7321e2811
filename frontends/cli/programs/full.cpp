#include <hutch/frontends/cli/lean/sandbox_options.hpp>
#include <hutch/frontends/cli/output.hpp>
#include <hutch/frontends/cli/program.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/providers/docker/docker.hpp>
#include <hutch/providers/e2b/e2b.hpp>
#include <hutch/storage/disk.hpp>

namespace hutch::cli {
namespace {

Result<std::shared_ptr<Provider>> build_docker(const Profile& profile,
                                               const SessionContext& session) {
  DockerOptions options{.id = session.id,
                        .env = profile.env,
                        .working_directory = profile.working_directory,
                        .mounts = profile.mounts,
                        .limits = profile.limits,
                        .network = profile.docker.network,
                        .user = profile.docker.user,
                        .runtime = profile.docker.runtime};
  if (!profile.docker.image.empty()) {
    options.image = profile.docker.image;
  }
  options.on_pull = [line = std::make_shared<ProgressLine>()](const Progress& progress) {
    progress.activity.empty() ? line->clear() : line->update(progress);
  };
  return docker_sandbox(std::move(options));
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
}  // namespace hutch::cli

hutch::ProviderBuilders hutch::cli::linked_providers() {
  auto providers = standard_providers();
  providers.emplace("docker", build_docker);
  providers.emplace("e2b", build_e2b);
  return providers;
}

int main(int argc, char** argv) {
  return hutch::cli::run_program(hutch::cli::Program::full, argc, argv);
}
