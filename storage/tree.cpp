#include <fcntl.h>

#include <cstdio>
#include <set>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/disk.hpp>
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
  }

  TreeSize size_;
  std::set<storage::FileId> linked_;
};

bool is_gone(const std::filesystem::path& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) != 0 && errno == ENOENT;
}

}  // namespace

Result<void> remove_tree(const std::filesystem::path& path, const std::stop_token& stop) {
  for (int pass = 1; !is_gone(path); ++pass) {
    Remover remover;
    auto walked = walk_tree(path, remover, {.stop = stop, .unlock = true});
    auto removed = walked ? remover.outcome() : walked;
    if (removed || pass == max_passes || stop.stop_requested()) {
      return removed;
    }
  }
  return {};
}

Result<TreeSize> measure_tree(const std::filesystem::path& path, const std::stop_token& stop) {
  for (int pass = 1;; ++pass) {
    Measurer measurer;
    const auto walked = walk_tree(path, measurer, {.stop = stop});
    if (walked) {
      return measurer.size();
    }
    if (pass == max_passes || stop.stop_requested()) {
      return Failure{walked.error()};
    }
  }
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
