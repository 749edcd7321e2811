#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include <nlohmann/json.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/mount_table.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/docker/mount_points.hpp>
#include <hutch/providers/docker/programs.hpp>
#include <hutch/providers/parts/guest/image.hpp>

extern "C" const char hutch_agent_begin[];
extern "C" const char hutch_agent_end[];

namespace hutch::docker {
namespace {

namespace fs = std::filesystem;

/// The innermost host directory that is mounted above `point`, if any.
const PlannedMount* mount_above(const fs::path& point, const std::vector<PlannedMount>& mounts) {
  const PlannedMount* innermost = nullptr;
  std::size_t longest = 0;
  for (const auto& mount : mounts) {
    const auto guest = normal_path(mount.state.mount.guest);
    if (mount.state.status == MountStatus::mounted && lies_within(point.parent_path(), guest) &&
        guest.native().size() > longest) {
      innermost = &mount;
      longest = guest.native().size();
    }
  }
  return innermost;
}

Result<void> check_exists(const fs::path& point, const PlannedMount& outer) {
  const auto inside = point.lexically_relative(normal_path(outer.state.mount.guest));
  const auto on_host = outer.source / inside;
  std::error_code missing;
  // The engine would follow a symlink to a place that has not been checked.
  if (fs::canonical(on_host, missing) == on_host) {
    return {};
  }
  return fail(Errc::mount_failed,
              "The container has a mount at {}, so {} must exist and be no symlink. Make it "
              "first: the Docker engine would do so as root",
              point.string(), on_host.string());
}

/// `path` without the symlinks that the container has on the way to it.
Result<fs::path> real_path(const Engine& engine, const std::string& container,
                           const fs::path& path) {
  fs::path real = "/";
  for (const auto& name : normal_path(path).relative_path()) {
    real /= name;
    HUTCH_LET(target, engine.link_target(container, real));
    if (!target.empty()) {
      real = normal_path(target);
    }
  }
  return real;
}

bool add_member(archive* tar, const char* path, mode_t mode, std::string_view content = {}) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry{::archive_entry_new(),
                                                                       ::archive_entry_free};
  ::archive_entry_set_pathname(entry.get(), path + 1);
  ::archive_entry_set_mode(entry.get(), mode);
  ::archive_entry_set_size(entry.get(), std::ssize(content));
  return ::archive_write_header(tar, entry.get()) == ARCHIVE_OK &&
         (content.empty() ||
          ::archive_write_data(tar, content.data(), content.size()) == std::ssize(content));
}

la_ssize_t append(archive* /*tar*/, void* bytes, const void* data, std::size_t size) {
  static_cast<std::string*>(bytes)->append(static_cast<const char*>(data), size);
  return static_cast<la_ssize_t>(size);
}

/// A tar archive of the agent and the guest at their paths, and of /home/user if that is wanted.
Result<std::string> programs_archive(bool with_home) {
  std::string bytes;
  const std::unique_ptr<archive, int (*)(archive*)> owner{::archive_write_new(),
                                                          ::archive_write_free};
  archive* tar = owner.get();
  // The home directory is open to all, since only the image knows its user's number.
  const bool written =
      ::archive_write_set_format_ustar(tar) == ARCHIVE_OK &&
      ::archive_write_open(tar, &bytes, nullptr, append, nullptr) == ARCHIVE_OK &&
      add_member(tar, programs_path, AE_IFDIR | 0555) &&
      add_member(tar, agent_path, AE_IFREG | 0555, {hutch_agent_begin, hutch_agent_end}) &&
      add_member(tar, guest_path, AE_IFREG | 0555, guest::program_bytes()) &&
      (!with_home || add_member(tar, home_path, AE_IFDIR | 0777)) &&
      ::archive_write_close(tar) == ARCHIVE_OK;
  if (!written) {
    return fail(Errc::internal, "Cannot pack the container's agent");
  }
  return bytes;
}

}  // namespace

Result<void> check_mount_points(const Engine& engine, const std::string& container,
                                const std::vector<PlannedMount>& mounts) {
  if (mounts.empty() || engine.address().unix_socket.empty()) {
    return {};
  }
  std::vector<fs::path> points{"/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/dev/mqueue",
                               "/dev/pts",   "/dev/shm",      "/sys/fs/cgroup"};
  for (const auto& mount : mounts) {
    points.push_back(normal_path(mount.state.mount.guest));
  }
  HUTCH_LET(details, engine.call("GET", "/containers/" + percent_encode(container) + "/json"));
  const auto volumes = details.at("Config").value("Volumes", nlohmann::json{});
  for (const auto& volume : volumes.items()) {
    points.push_back(normal_path(fs::path{"/"} / volume.key()));
  }
  for (const auto& point : points) {
    if (const auto* outer = mount_above(point, mounts)) {
      HUTCH_TRY(check_exists(point, *outer));
    }
  }
  return {};
}

Result<std::string> owner_of_mounted_home(const Engine& engine,
                                          const std::vector<PlannedMount>& mounts) {
  const auto home = std::find_if(mounts.begin(), mounts.end(), [](const PlannedMount& planned) {
    return normal_path(planned.state.mount.guest) == home_path;
  });
  struct stat status {};
  if (home == mounts.end() || engine.address().unix_socket.empty() ||
      ::stat(home->source.c_str(), &status) != 0 || status.st_uid == 0) {
    return "";
  }
  HUTCH_LET(info, engine.call("GET", "/info"));
  const auto security = info.value("SecurityOptions", nlohmann::json{}).dump();
  const bool maps_users = security.find("name=rootless") != std::string::npos ||
                          security.find("name=userns") != std::string::npos;
  return maps_users ? "" : fmt::format("{}:{}", status.st_uid, status.st_gid);
}

Result<void> install_programs(const Engine& engine, const std::string& container,
                              const std::vector<PlannedMount>& mounts, bool with_home) {
  const fs::path home = home_path;
  HUTCH_LET(homes, with_home && !mounts.empty() ? real_path(engine, container, home.parent_path())
                                                : home.parent_path());
  for (const auto& planned : mounts) {
    const auto& guest = planned.state.mount.guest;
    HUTCH_LET(real, real_path(engine, container, guest));
    if (real == "/" || lies_within(real, programs_path)) {
      return fail(Errc::mount_failed, "The mount at {} would cover {}, where Hutch's programs are",
                  guest, programs_path);
    }
    with_home = with_home && !lies_within(homes / home.filename(), real);
  }
  HUTCH_LET(programs, programs_archive(with_home));
  return engine.unpack(container, std::move(programs));
}

}  // namespace hutch::docker
