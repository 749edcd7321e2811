#include <algorithm>
#include <utility>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/mounts/mount_owner.hpp>
#include <hutch/providers/parts/mounts/mount_writers.hpp>

namespace hutch {

std::shared_ptr<const MountWriter> MountWriters::add(MountWriter writer) {
  auto added = std::make_shared<const MountWriter>(std::move(writer));
  const std::scoped_lock lock{mutex_};
  running_.push_back(added);
  return added;
}

void MountWriters::note_use(const std::vector<Mount>& mounts,
                            const std::filesystem::path& templates,
                            std::chrono::system_clock::time_point since) {
  const auto writable = host_directories(mounts, true);
  const std::scoped_lock lock{mutex_};
  for (const auto& mount : mounts) {
    // A command may have put a symlink on the way since the start.
    const auto directory = resolve_host_path(mount.host, writable);
    if (!directory || mount.read_only) {
      continue;
    }
    if (const auto use = std::ranges::find(uses_, *directory, &Use::directory);
        use != uses_.end()) {
      use->since = std::min(use->since, since);
    } else {
      uses_.push_back({.directory = *directory, .templates = templates, .since = since});
    }
  }
}

Result<void> MountWriters::settle() {
  const std::scoped_lock lock{mutex_};
  std::erase_if(running_, [](const auto& writer) { return writer.expired(); });
  if (uses_.empty()) {
    return {};
  }
  Paths busy;
  for (const auto& held : running_) {
    if (const auto writer = held.lock(); writer && writer->has_other_users()) {
      std::ranges::move(host_directories(writer->mounts, true), std::back_inserter(busy));
    }
  }
  Result<void> outcome;
  for (auto& use : std::exchange(uses_, {})) {
    if (std::ranges::any_of(busy, [&](const auto& other) {
          return lies_within(other, use.directory) || lies_within(use.directory, other);
        })) {
      uses_.push_back(std::move(use));
      continue;
    }
    const auto handed =
        private_directories(services_, use.templates, {}).and_then([&](const Paths& hidden) {
          return hand_back_files(use.directory, hidden, use.since);
        });
    outcome = outcome ? handed : outcome;
  }
  return outcome;
}

}  // namespace hutch
