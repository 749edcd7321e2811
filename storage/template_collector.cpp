#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <list>
#include <set>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/state_directory.hpp>
#include <hutch/storage/template_binding.hpp>
#include <hutch/storage/template_cache.hpp>
#include <hutch/storage/template_collector.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch::storage {
namespace {

namespace fs = std::filesystem;

/// It runs while the directory's lock is held exclusively.
class Collector {
 public:
  Collector(const TemplateLayout& layout, Collection kind) : layout_(layout), kind_(kind) {}

  Result<void> run() {
    std::ignore = remove_tree(layout_.drafts());
    forget_missing_users(layout_);
    HUTCH_TRY(keep_current_versions());
    HUTCH_TRY(sift_old_versions());
    HUTCH_TRY(sift_cache());
    return sift_layers();
  }

 private:
  struct OldVersion {
    fs::path file{};
    TemplateInfo info{};
    FileLock lock{};
  };

  void keep(const TemplateInfo& info) {
    kept_.emplace(info.name, info.version);
    versions_.insert(info.version);
    layers_.insert(info.layers.begin(), info.layers.end());
  }

  Result<void> keep_current_versions() {
    HUTCH_LET(names, list_directory(layout_.manifests()));
    for (const std::string& name : names) {
      const fs::path file = layout_.manifests() / name;
      HUTCH_LET(manifest, layout_.read(file));
      if (!manifest.provisional || ::unlink(file.c_str()) != 0) {
        keep(manifest.info);
      }
    }
    return {};
  }

  /// The versions that no sandbox holds are locked before the search for their trees, so that no
  /// sandbox can be bound to one behind the search's back.
  Result<void> sift_old_versions() {
    HUTCH_LET(names, list_directory(layout_.retired()));
    std::list<OldVersion> unheld;
    for (const std::string& name : names) {
      const fs::path file = layout_.retired() / name;
      HUTCH_LET(manifest, layout_.read(file));
      FileLock lock{Fd{::open(file.c_str(), O_RDONLY | O_CLOEXEC)}};
      if (lock.acquire(LOCK_EX | LOCK_NB)) {
        unheld.push_back({.file = file, .info = std::move(manifest.info), .lock = std::move(lock)});
      } else {
        keep(manifest.info);
      }
    }
    if (unheld.empty()) {
      return {};
    }
    const auto needed = needed_versions(layout_);
    for (const OldVersion& old : unheld) {
      const bool is_needed = (!needed || needed->contains(old.info.version)) &&
                             !kept_.contains({old.info.name, old.info.version});
      if (is_needed || ::unlink(old.file.c_str()) != 0) {
        keep(old.info);
      }
    }
    return sync_directory(layout_.retired());
  }

  bool is_wanted(const StoredCacheEntry& stored) const {
    const CacheEntry& entry = stored.entry;
    const auto is_used = [&](const fs::path& layer) { return layers_.contains(layer); };
    return (kind_ == Collection::routine && stored.used_at + entry.keep_for > Time::clock::now()) ||
           versions_.contains(entry.version) ||
           (!entry.layers.empty() && std::ranges::all_of(entry.layers, is_used));
  }

  Result<void> sift_cache() {
    HUTCH_LET(names, list_directory(layout_.cache()));
    std::set<fs::path> cached;
    for (const std::string& name : names) {
      const fs::path folder = layout_.cache() / name;
      if (const auto stored = read_cache_folder(layout_, folder); stored && is_wanted(*stored)) {
        cached.insert(stored->entry.layers.begin(), stored->entry.layers.end());
      } else {
        HUTCH_TRY(discard(folder));
      }
    }
    layers_.merge(cached);
    return {};
  }

  Result<void> sift_layers() const {
    HUTCH_LET(names, list_directory(layout_.layers()));
    for (const std::string& name : names) {
      if (const fs::path layer = layout_.layers() / name; !layers_.contains(layer)) {
        HUTCH_TRY(discard(layer));
      }
    }
    return {};
  }

  /// Renaming a folder first means that none ever lies half removed under its own name.
  static Result<void> discard(const fs::path& folder) {
    const ScratchDirectory aside{folder.parent_path() / make_uid()};
    return swap_tree(folder, aside.path(), false);
  }

  const TemplateLayout& layout_;
  Collection kind_;
  /// The names and versions of the manifests that stay, and what those and the cache need.
  std::set<std::pair<std::string, std::string>> kept_;
  std::set<std::string> versions_;
  std::set<fs::path> layers_;
};

}  // namespace

Result<void> collect_templates(const TemplateLayout& layout, Collection kind) {
  const FileLock lock{Fd{::open(layout.lock().c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC)}};
  if (!lock.acquire(kind == Collection::routine ? LOCK_EX | LOCK_NB : LOCK_EX)) {
    return errno == ENOENT || errno == EWOULDBLOCK ? Result<void>{}
                                                   : path_failure("lock", layout.lock());
  }
  return Collector{layout, kind}.run();
}

}  // namespace hutch::storage
