#include <fcntl.h>

#include <cstdio>
#include <set>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/ownership.hpp>
#include <hutch/storage/tree.hpp>
#include <hutch/storage/tree_walk.hpp>

namespace hutch {
namespace {

using storage::TreeEntry;

/// How often a walk begins anew because the tree has changed under it.
constexpr int max_passes = 4;

/// Removes all that it can, and keeps the first reason why something stayed.
class Remover final : public storage::TreeVisitor {
 public:
  Result<void> leave(const TreeEntry& directory) override {
    return remove(directory, AT_REMOVEDIR);
  }

  Result<void> visit(const TreeEntry& entry) override {
    return remove(entry, S_ISDIR(entry.status.st_mode) ? AT_REMOVEDIR : 0);
  }

  const Result<void>& outcome() const { return outcome_; }

 private:
  Result<void> remove(const TreeEntry& entry, int flags) {
    if (::unlinkat(entry.parent, entry.name, flags) != 0 && errno != ENOENT && outcome_) {
      outcome_ = entry_failure(entry.status.mount_point ? "remove the mount at" : "remove", entry);
    }
    return {};
  }

  Result<void> outcome_;
};

class Measurer final : public storage::TreeVisitor {
 public:
  Result<void> enter(const TreeEntry& directory) override {
    count(directory, true);
    return {};
  }

  Result<void> visit(const TreeEntry& entry) override {
    if (!entry.status.mount_point) {
      count(entry, entry.status.st_nlink < 2 || linked_.insert(file_id(entry.status)).second);
    }
    return {};
  }

  TreeSize size() const { return size_; }

 private:
  void count(const TreeEntry& entry, bool with_bytes) {
    size_.bytes += with_bytes ? static_cast<std::uint64_t>(entry.status.st_blocks) * S_BLKSIZE : 0;
    size_.entries += entry.is_root() ? 0 : 1;
    const Owner owner = storage::owner_of(entry.status);
    root_owner_ = entry.is_root() ? owner : root_owner_;
    size_.has_owners = size_.has_owners || owner != root_owner_ ||
                       storage::without_setuid(entry.status.st_mode) != entry.status.st_mode;
  }

  TreeSize size_;
  Owner root_owner_;
  std::set<storage::FileId> linked_;
};

bool is_gone(const std::filesystem::path& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) != 0 && errno == ENOENT;
}

/// Repeats a walk that fails. Only once it has been refused access does it act as every owner, so
/// that a tree which is all the caller's costs no child process.
template <class T>
Result<T> repeat_walk(const std::function<Result<T>()>& walk, const std::stop_token& stop) {
  for (int pass = 1;; ++pass) {
    auto outcome = walk();
    if (outcome || pass == max_passes || stop.stop_requested()) {
      return outcome;
    }
    if (outcome.error().code == Errc::permission_denied) {
      HUTCH_LET(lacks_rights, storage::lacks_every_owners_rights());
      if (lacks_rights) {
        return storage::as_every_owner([&] { return repeat_walk(walk, stop); });
      }
    }
  }
}

}  // namespace

Result<void> remove_tree(const std::filesystem::path& path, const std::stop_token& stop) {
  const auto remove = [&]() -> Result<void> {
    if (is_gone(path)) {
      return {};
    }
    Remover remover;
    HUTCH_TRY(walk_tree(path, remover, {.stop = stop, .unlock = true}));
    return remover.outcome();
  };
  return repeat_walk<void>(remove, stop);
}

Result<TreeSize> measure_tree(const std::filesystem::path& path, const std::stop_token& stop) {
  const auto measure = [&]() -> Result<TreeSize> {
    Measurer measurer;
    HUTCH_TRY(walk_tree(path, measurer, {.stop = stop}));
    return measurer.size();
  };
  return repeat_walk<TreeSize>(measure, stop);
}

Result<void> swap_tree(const std::filesystem::path& fresh, const std::filesystem::path& target,
                       bool durable) {
  if (durable) {
    HUTCH_TRY(storage::sync_file_system(fresh.parent_path()));
  }
  const unsigned flags = is_gone(target) ? 0 : RENAME_EXCHANGE;
  if (::renameat2(AT_FDCWD, fresh.c_str(), AT_FDCWD, target.c_str(), flags) != 0) {
    return storage::path_failure("put files in place at", target);
  }
  return durable ? storage::sync_directory(target.parent_path()) : Result<void>{};
}

}  // namespace hutch
