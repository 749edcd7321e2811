#include <sys/stat.h>

#include <set>

#include <nlohmann/json.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/messages/volume.hpp>
#include <hutch/platform/posix/mount_table.hpp>
#include <hutch/providers/docker/container_spec.hpp>
#include <hutch/providers/parts/limits/process_cap.hpp>
#include <hutch/providers/parts/mounts/host_paths.hpp>
#include <hutch/providers/parts/mounts/setuid_scan.hpp>
#include <hutch/providers/services.hpp>

namespace hutch::docker {
namespace {

using nlohmann::json;

// A container writes to a mount as root or as another user, most likely the directory's owner, so
// both users' setuid files are looked for.
Result<void> check_no_setuid(const Step& step, const std::filesystem::path& source) {
  struct stat status {};
  ::stat(source.c_str(), &status);
  for (const uid_t user : std::set<uid_t>{0, status.st_uid}) {
    HUTCH_LET(places, find_setuid_places({.top = source, .user = user, .stop = step.stop}));
    if (!places.empty()) {
      return fail(Errc::mount_failed,
                  "{} is or may hold a setuid or setgid file, which the container could rewrite; "
                  "clear that bit, or mount read-only",
                  places.front().string());
    }
  }
  return {};
}

Result<std::string> source_of(const Step& step, const Mount& mount) {
  HUTCH_LET(source, resolve_host_path(mount.host, host_directories(step.mounts, true)));
  HUTCH_LET(hidden, private_directories(step.services, {}, {source}));
  for (const auto& directory : hidden) {
    if (lies_within(directory, source) || lies_within(source, directory)) {
      return fail(Errc::mount_failed, "It would show Hutch's own directory {}", directory.string());
    }
  }
  if (!mount.read_only) {
    HUTCH_TRY(check_no_setuid(step, source));
  }
  return source.string();
}

json mount_json(const PlannedMount& planned) {
  const auto& mount = planned.state.mount;
  if (planned.state.status == MountStatus::failed) {
    return {{"Type", "tmpfs"}, {"Target", mount.guest}, {"ReadOnly", true}};
  }
  // Older engines would leave the file systems beneath a read-only directory writable.
  return {{"Type", "bind"},
          {"Source", planned.source},
          {"Target", mount.guest},
          {"ReadOnly", mount.read_only},
          {"BindOptions", {{"NonRecursive", mount.read_only}}}};
}

}  // namespace

Result<std::vector<PlannedMount>> plan_mounts(const Step& step, const EngineAddress& engine) {
  std::vector<PlannedMount> plan;
  for (const auto& mount : step.mounts) {
    HUTCH_TRY(validate(mount));
    const bool is_remote = engine.unix_socket.empty() && !volume_named_by(mount.host);
    const auto source = is_remote ? mount.host : source_of(step, mount);
    plan.push_back(source ? PlannedMount{{mount, MountStatus::mounted}, *source}
                          : PlannedMount{{mount, MountStatus::failed, source.error().message}});
  }
  return plan;
}

json host_config(const DockerOptions& options, const std::vector<PlannedMount>& mounts) {
  const auto& limits = options.limits;
  json config{{"CapDrop", {"ALL"}},
              {"SecurityOpt", {"no-new-privileges"}},
              {"NetworkMode", is_offline(options) ? "none" : options.network},
              {"Runtime", options.runtime},
              {"Init", false},
              // The agent's output is the sandbox's traffic, which no log may keep.
              {"LogConfig", {{"Type", "none"}}},
              {"PidsLimit", limits.pids.value_or(process_cap)},
              {"Mounts", json::array()}};
  if (limits.memory) {
    config["Memory"] = config["MemorySwap"] = *limits.memory;
    // Files in /dev/shm hold memory that no kill frees, so they must leave room for `rm` to run.
    constexpr std::uint64_t engines_default = std::uint64_t{64} << 20;
    if (*limits.memory / 2 < engines_default) {
      config["ShmSize"] = *limits.memory / 2;
    }
  }
  if (limits.cpus) {
    config["CpuPeriod"] = 100'000;
    config["CpuQuota"] = static_cast<std::int64_t>(*limits.cpus * 100'000);
  }
  for (const auto& mount : mounts) {
    config["Mounts"].push_back(mount_json(mount));
  }
  return config;
}

bool is_offline(const DockerOptions& options) {
  return options.network.empty() || options.network == "none";
}

std::string instructions_for(const DockerOptions& options) {
  auto text = fmt::format(
      "Commands run in a Docker container made from the image {}, with no capabilities and no "
      "sudo. Its files are kept until the sandbox is destroyed. ",
      options.image);
  text += is_offline(options) ? "It has no network but its own loopback."
                              : fmt::format("It is on the Docker network '{}'.", options.network);
  if (options.limits.memory) {
    text += fmt::format(" Memory is limited to {}.", format_size(*options.limits.memory));
  }
  return text;
}

}  // namespace hutch::docker
