#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdio>
#include <optional>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/cached_tree.hpp>
#include <hutch/storage/path_text.hpp>
#include <hutch/storage/tree.hpp>

// Each version is a folder with the tree in it. Its users and its builder share a lock on that
// folder, and it is removed under an exclusive one. It has the version's name only while it is
// whole.

namespace hutch::storage {
namespace {

constexpr const char* cached_tree_name = "tree";

/// Nothing if the folder is missing, is locked against `operation`, or was renamed meanwhile.
std::optional<FileLock> lock_version(const std::filesystem::path& folder, int operation) {
  FileLock lock{Fd{::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)}};
  struct stat locked {};
  struct stat named {};
  if (!lock.acquire(operation | LOCK_NB) || ::fstat(lock.fd(), &locked) != 0 ||
      ::lstat(folder.c_str(), &named) != 0 || locked.st_ino != named.st_ino ||
      locked.st_uid != ::geteuid()) {
    return std::nullopt;
  }
  return lock;
}

std::optional<CachedTree> hold_version(const std::filesystem::path& folder) {
  auto lock = lock_version(folder, LOCK_SH);
  if (!lock) {
    return std::nullopt;
  }
  return CachedTree{.path = folder / cached_tree_name, .lock = std::move(*lock)};
}

void remove_unheld_versions(const std::filesystem::path& cache) {
  for (const auto& name : list_directory(cache).value_or(std::vector<std::string>{})) {
    const auto lock = lock_version(cache / name, LOCK_EX);
    const auto discarded = cache / ("old-" + make_uid());
    if (lock && ::rename((cache / name).c_str(), discarded.c_str()) == 0) {
      std::ignore = remove_tree(discarded);
    }
  }
}

/// Under `sudo`, root may have another user's home, and must not leave folders of its own there.
Result<void> claim_cache(const std::filesystem::path& cache) {
  std::filesystem::path existing = cache;
  struct stat status {};
  while (::stat(existing.c_str(), &status) != 0 && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  if (::geteuid() == 0 && status.st_uid != 0) {
    return fail(Errc::permission_denied, "{} belongs to another user",
                quoted_path(existing.native()));
  }
  return claim_directory(cache, "cache");
}

Result<CachedTree> make_draft(const std::filesystem::path& cache) {
  // Another process may take a draft for abandoned in the moment before it is locked.
  constexpr int max_attempts = 10;
  for (int attempt = 0; attempt < max_attempts; ++attempt) {
    const auto folder = cache / ("draft-" + make_uid());
    HUTCH_TRY(make_directory(folder));
    if (auto draft = hold_version(folder)) {
      return std::move(*draft);
    }
    ::rmdir(folder.c_str());
  }
  return fail(Errc::invalid_config, "Cannot lock a folder in {}", quoted_path(cache.native()));
}

}  // namespace

Result<std::filesystem::path> etc_cache_directory() {
  return user_directory(
      {.xdg_variable = "XDG_CACHE_HOME", .xdg_default = ".cache", .folder = "hutch/system-etc"});
}

Result<CachedTree> hold_cached_tree(const std::filesystem::path& cache, const std::string& version,
                                    const TreeBuilder& build) {
  const auto folder = cache / version;
  if (auto found = hold_version(folder)) {
    return std::move(*found);
  }
  HUTCH_TRY(claim_cache(cache));
  HUTCH_LET(draft, make_draft(cache));
  const auto draft_folder = draft.path.parent_path();
  if (auto built = build(draft.path); !built) {
    std::ignore = remove_tree(draft_folder);
    return Failure{std::move(built.error())};
  }
  if (::rename(draft_folder.c_str(), folder.c_str()) == 0) {
    draft.path = folder / cached_tree_name;
  } else if (auto quicker = hold_version(folder)) {
    std::ignore = remove_tree(draft_folder);
    return std::move(*quicker);
  }
  // A draft that could not take the name is whole and held, so it serves as well.
  remove_unheld_versions(cache);
  return std::move(draft);
}

}  // namespace hutch::storage
