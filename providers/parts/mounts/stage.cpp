#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>

#include <fmt/core.h>

#include <hutch/providers/parts/mounts/stage.hpp>

namespace hutch {
namespace {

// Every system has this directory, and neither bubblewrap nor its sources need anything in it.
constexpr const char* stage_root = "/sys";

}  // namespace

std::string Stage::add(const std::filesystem::path& directory) {
  if (!owner_) {
    return directory;
  }
  bindings_.push_back({directory, fmt::format("{}/{}", stage_root, bindings_.size())});
  return bindings_.back().target;
}

bool Stage::nest(const std::filesystem::path& directory, const std::string& target) {
  if (owner_) {
    nested_.push_back({directory, target});
  }
  return owner_.has_value();
}

int Stage::enter() const noexcept {
  if (!owner_) {
    return 0;
  }
  if (const int error = bind_all(); error != 0) {
    return error;
  }
  // The C library's wrappers would try to change every thread of the parent too.
  const auto [user, group] = *owner_;
  const bool dropped = ::syscall(SYS_setgroups, 0, nullptr) == 0 &&
                       ::syscall(SYS_setresgid, group, group, group) == 0 &&
                       ::syscall(SYS_setresuid, user, user, user) == 0;
  return dropped ? 0 : errno;
}

int Stage::bind_all() const noexcept {
  if (bindings_.empty()) {
    return 0;
  }
  if (::unshare(CLONE_NEWNS) < 0 ||
      ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) < 0) {
    return errno;
  }
  // Bubblewrap reads the whole table of mounts for each bind, and many of them lie here. In a
  // container they may be locked, and are then only covered.
  ::umount2(stage_root, MNT_DETACH);
  if (::mount("stage", stage_root, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0) {
    return errno;
  }
  for (const auto& [source, target] : bindings_) {
    if (::mkdir(target.c_str(), 0755) < 0 ||
        ::mount(source.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr) < 0) {
      return errno;
    }
  }
  for (const auto& [source, target] : nested_) {
    if (::mount(source.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr) < 0 &&
        errno != ENOENT) {
      return errno;
    }
  }
  return 0;
}

}  // namespace hutch
