#include <sys/stat.h>

#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/mounts/host_paths.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/cached_tree.hpp>
#include <hutch/storage/template.hpp>
#include <hutch/storage/volume_store.hpp>

namespace hutch {
namespace {

namespace fs = std::filesystem;

/// As the kernel's.
constexpr int max_symlinks = 40;

/// Puts a path's names on a stack, with the first on top.
void push_names(Paths& stack, const fs::path& path) {
  const auto relative = path.relative_path();
  const Paths names{relative.begin(), relative.end()};
  stack.insert(stack.end(), names.rbegin(), names.rend());
}

const MountEntry* mount_holding(const fs::path& path, const MountTable& mounts) {
  const MountEntry* deepest = nullptr;
  for (const auto& mount : mounts) {
    if (lies_within(path, mount.point) &&
        (deepest == nullptr || lies_within(mount.point, deepest->point))) {
      deepest = &mount;
    }
  }
  return deepest;
}

bool make_private_directory(const fs::path& path) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  return ::mkdir(path.c_str(), 0700) == 0 || errno == EEXIST;
}

}  // namespace

bool lies_within_any(const fs::path& path, const Paths& directories) {
  return std::ranges::any_of(directories,
                             [&](const auto& directory) { return lies_within(path, directory); });
}

Result<fs::path> resolve_host_path(const fs::path& path, const Paths& untrusted) {
  if (volume_named_by(path.native())) {
    return fail(Errc::mount_failed, "Only the provider 'local' mounts volumes");
  }
  fs::path resolved = "/";
  Paths names;
  push_names(names, path);
  for (int symlinks = 0; !names.empty();) {
    auto next = normal_path(resolved / names.back());
    names.pop_back();
    std::error_code error;
    const auto target = fs::read_symlink(next, error);
    if (error == std::errc::invalid_argument) {
      resolved = std::move(next);
      continue;
    }
    if (error || ++symlinks > max_symlinks) {
      return system_failure(error ? error.value() : ELOOP, "Cannot open " + path.string());
    }
    if (lies_within_any(resolved, untrusted)) {
      return fail(Errc::mount_failed,
                  "{} is a symlink in a directory that the sandbox can write to; name the path "
                  "that it leads to, if that is meant",
                  next.string());
    }
    push_names(names, target);
    if (target.is_absolute()) {
      resolved = "/";
    }
  }
  return resolved;
}

Paths host_directories(const std::vector<Mount>& mounts, bool only_writable) {
  Paths directories;
  for (const auto& mount : mounts) {
    auto resolved = resolve_host_path(mount.host, {});
    if (resolved && !(only_writable && mount.read_only)) {
      directories.push_back(std::move(*resolved));
    }
  }
  return directories;
}

Paths aliases_of(const fs::path& directory, const MountTable& mounts) {
  Paths aliases{directory};
  const auto* holder = mount_holding(directory, mounts);
  if (holder == nullptr) {
    return aliases;
  }
  const auto in_file_system = rebase(directory, holder->point, holder->root).value();
  for (const auto& mount : mounts) {
    if (&mount == holder || mount.device != holder->device) {
      continue;
    }
    const auto alias = lies_within(mount.root, in_file_system)
                           ? mount.point
                           : rebase(in_file_system, mount.root, mount.point);
    // A later mount may cover it.
    if (alias && mount_holding(*alias, mounts) == &mount) {
      aliases.push_back(*alias);
    }
  }
  return aliases;
}

Result<Paths> private_directories(Services& services, const fs::path& templates,
                                  const Paths& mounted) {
  StateDirectory& state = services.state();
  HUTCH_LET(mounts, read_mount_table());
  // If it cannot be made, no other runtime can put its state there either.
  const auto temporary = state.temporary_parent().value_or(fs::path{});
  Paths all;
  for (const auto& named : {temporary, state.path(), services.checkpoint_directory(), templates,
                            default_state_directory().value_or(fs::path{}),
                            default_template_directory().value_or(fs::path{}),
                            storage::volume_directory().value_or(fs::path{}),
                            storage::etc_cache_directory().value_or(fs::path{})}) {
    if (named.empty()) {
      continue;
    }
    std::error_code error;
    const auto real = fs::weakly_canonical(fs::absolute(named, error), error);
    const auto directory = normal_path(real);
    if (error || lies_within_any(directory, all)) {
      continue;
    }
    if (fs::exists(directory, error) ||
        (lies_within_any(directory, mounted) && make_private_directory(directory))) {
      const auto aliases = aliases_of(directory, mounts);
      all.insert(all.end(), aliases.begin(), aliases.end());
    }
  }
  // A directory that lies in another is hidden with it.
  const Paths listed = all;
  std::erase_if(all,
                [&](const fs::path& path) { return lies_within_any(path.parent_path(), listed); });
  return all;
}

}  // namespace hutch
