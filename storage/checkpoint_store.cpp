#include <algorithm>
#include <atomic>
#include <iterator>
#include <map>
#include <mutex>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/checkpoint_backend.hpp>
#include <hutch/storage/checkpoint_folder.hpp>
#include <hutch/storage/checkpoint_store.hpp>
#include <hutch/storage/shared_checkpoints.hpp>
#include <hutch/storage/state_directory.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch {
namespace {

using namespace storage;
namespace fs = std::filesystem;

// Each checkpoint's folder has a made-up name. It exists from the rename that brings the folder
// until `info` is unlinked.

/// A crash came between unlinking `info` and removing the rest. Only the tree goes, because the
/// state directory may have had a `checkpoints` folder of its own.
void finish_removal(const fs::path& folder) {
  if (folder.filename().native().size() == make_uid().size()) {
    std::ignore = remove_tree(folder / checkpoint_tree_name);
    ::rmdir(folder.c_str());
  }
}

/// A checkpoint in the state directory. Once it is unpublished, its last holder deletes its files.
class OwnCheckpoint : public HeldCheckpoint {
 public:
  OwnCheckpoint(CheckpointInfo description, const fs::path& folder)
      : HeldCheckpoint{.info = std::move(description), .directory = folder / checkpoint_tree_name} {
  }
  OwnCheckpoint(const OwnCheckpoint&) = delete;
  OwnCheckpoint& operator=(const OwnCheckpoint&) = delete;

  ~OwnCheckpoint() {
    if (removed_) {
      std::ignore = remove_tree(folder());
    }
  }

  fs::path folder() const { return directory.parent_path(); }

  Result<void> unpublish() {
    if (::unlink((folder() / checkpoint_info_name).c_str()) != 0 && errno != ENOENT) {
      return path_failure("remove", folder());
    }
    removed_ = true;
    return {};
  }

 private:
  std::atomic<bool> removed_ = false;
};

/// The checkpoints in the state directory, which no other runtime touches.
class OwnCheckpoints final : public CheckpointBackend {
 public:
  OwnCheckpoints(StateDirectory& state, Warn warn)
      : state_(state), warn_(std::move(warn)), root_(state.path() / "checkpoints") {}

  Result<CheckpointInfo> create(CheckpointInfo info, const Fill& fill) {
    const std::string name = info.name;
    HUTCH_TRY(reserve(info));
    const auto stored =
        guarded("Saving a checkpoint", [&] { return write(std::move(info), fill); });
    const std::scoped_lock lock{mutex_};
    if (!stored) {
      by_name_.erase(name);
      return Failure{stored.error()};
    }
    by_name_[name] = *stored;
    return (*stored)->info;
  }

  Result<CheckpointInfo> info(const std::string& name) override {
    const std::scoped_lock lock{mutex_};
    HUTCH_LET(stored, find(name));
    return stored->info;
  }

  Result<Held> hold(const std::string& name) override {
    const std::scoped_lock lock{mutex_};
    HUTCH_LET(stored, find(name));
    return Held{std::move(stored)};
  }

  Result<std::vector<CheckpointInfo>> list() override {
    const std::scoped_lock lock{mutex_};
    HUTCH_TRY(load());
    std::vector<CheckpointInfo> all;
    for (const auto& [name, stored] : by_name_) {
      if (stored) {
        all.push_back(stored->info);
      }
    }
    return all;
  }

  Result<void> remove(const std::string& name) override {
    std::unique_lock lock{mutex_};
    HUTCH_LET(stored, find(name));
    HUTCH_TRY(stored->unpublish());
    by_name_.erase(name);
    lock.unlock();
    return state_.durable() ? sync_directory(stored->folder()) : Result<void>{};
  }

 private:
  using Stored = std::shared_ptr<OwnCheckpoint>;

  Result<Stored> find(const std::string& name) {
    HUTCH_TRY(load());
    const auto found = by_name_.find(name);
    if (found == by_name_.end() || !found->second) {
      return no_such_checkpoint(name);
    }
    return found->second;
  }

  Result<void> reserve(const CheckpointInfo& info) {
    const std::scoped_lock lock{mutex_};
    HUTCH_TRY(load());
    if (by_name_.size() >= max_checkpoints && !info.superseded) {
      return too_many_checkpoints();
    }
    if (!by_name_.emplace(info.name, nullptr).second) {
      return checkpoint_exists(info.name);
    }
    return {};
  }

  Result<Stored> write(CheckpointInfo info, const Fill& fill) {
    HUTCH_LET(scratch, state_.scratch());
    HUTCH_LET(filled, fill_checkpoint_folder(scratch->path(), std::move(info), fill));
    const fs::path folder = root_ / make_uid();
    HUTCH_TRY(make_directory(root_));
    auto stored = std::make_shared<OwnCheckpoint>(std::move(filled), folder);
    if (auto published = swap_tree(scratch->path(), folder, state_.durable()); !published) {
      std::ignore = stored->unpublish();
      return Failure{std::move(published.error())};
    }
    return stored;
  }

  Result<void> load() {
    if (loaded_) {
      return {};
    }
    HUTCH_LET(folders, list_directory(root_));
    for (const std::string& folder : folders) {
      HUTCH_TRY(load_one(root_ / folder));
    }
    loaded_ = true;
    return {};
  }

  Result<void> load_one(const fs::path& folder) {
    const auto found = read_checkpoint_folder(folder);
    if (found) {
      by_name_[found->name] = std::make_shared<OwnCheckpoint>(*found, folder);
    } else if (found.error().code == Errc::resource_exhausted) {
      return Failure{found.error()};
    } else if (found.error().code == Errc::not_found) {
      finish_removal(folder);
    } else {
      warn_(found.error().message);
    }
    return {};
  }

  StateDirectory& state_;
  const Warn warn_;
  const fs::path root_;
  std::mutex mutex_;
  bool loaded_ = false;
  /// A null entry reserves the name of a checkpoint that is being written.
  std::map<std::string, Stored> by_name_;
};

}  // namespace

class CheckpointStore::Backends {
 public:
  Backends(StateDirectory& state, const std::filesystem::path& shared_directory, const Warn& warn)
      : own(std::make_shared<OwnCheckpoints>(state, warn)),
        shared(shared_directory.empty()
                   ? nullptr
                   : std::make_shared<SharedCheckpoints>(shared_directory, warn)) {}

  void set_remote(std::shared_ptr<CheckpointBackend> remote) {
    const std::scoped_lock lock{mutex_};
    remote_.swap(remote);
  }

  std::vector<std::shared_ptr<CheckpointBackend>> all() {
    const std::scoped_lock lock{mutex_};
    std::vector<std::shared_ptr<CheckpointBackend>> backends{own, shared, remote_};
    std::erase(backends, nullptr);
    return backends;
  }

  /// Returns the answer of the first backend that has the name.
  template <class T>
  Result<T> ask(Result<T> (CheckpointBackend::*call)(const std::string&), const std::string& name) {
    for (const auto& backend : all()) {
      auto answer = ((*backend).*call)(name);
      if (answer || answer.error().code != Errc::not_found) {
        return answer;
      }
    }
    return no_such_checkpoint(name);
  }

  const std::shared_ptr<OwnCheckpoints> own;
  const std::shared_ptr<SharedCheckpoints> shared;

 private:
  std::mutex mutex_;
  std::shared_ptr<CheckpointBackend> remote_;
};

CheckpointStore::CheckpointStore(StateDirectory& state,
                                 const std::filesystem::path& shared_directory, const Warn& warn)
    : backends_(std::make_unique<Backends>(state, shared_directory, warn)) {}

CheckpointStore::~CheckpointStore() = default;

Result<CheckpointInfo> CheckpointStore::create(CheckpointInfo info, const Fill& fill) {
  HUTCH_TRY(validate_id("checkpoint name", info.name));
  // A node that gives a sandbox up may be cut off from the others, and must not wait for them.
  if (!info.superseded && this->info(info.name)) {
    return checkpoint_exists(info.name);
  }
  if (info.created_at == Time{}) {
    info.created_at = Time::clock::now();
  }
  return backends_->shared ? backends_->shared->create(std::move(info), fill)
                           : backends_->own->create(std::move(info), fill);
}

Result<CheckpointInfo> CheckpointStore::info(const std::string& name) {
  return backends_->ask(&CheckpointBackend::info, name);
}

Result<std::shared_ptr<const HeldCheckpoint>> CheckpointStore::hold(const std::string& name) {
  return backends_->ask(&CheckpointBackend::hold, name);
}

Result<std::vector<CheckpointInfo>> CheckpointStore::list() {
  std::vector<CheckpointInfo> all;
  for (const auto& backend : backends_->all()) {
    HUTCH_LET(some, backend->list());
    std::move(some.begin(), some.end(), std::back_inserter(all));
  }
  std::sort(all.begin(), all.end(), [](const CheckpointInfo& left, const CheckpointInfo& right) {
    return std::tie(left.created_at, left.name) < std::tie(right.created_at, right.name);
  });
  return all;
}

Result<void> CheckpointStore::remove(const std::string& name) {
  return backends_->ask(&CheckpointBackend::remove, name);
}

Result<std::optional<CheckpointInfo>> CheckpointStore::newest_for_takeover(const std::string& uid,
                                                                           std::uint64_t epoch) {
  if (!backends_->shared) {
    return std::nullopt;
  }
  return backends_->shared->newest_for_takeover(uid, epoch);
}

CheckpointBackend& CheckpointStore::own() {
  return *backends_->own;
}

void CheckpointStore::set_remote(std::shared_ptr<CheckpointBackend> remote) {
  backends_->set_remote(std::move(remote));
}

}  // namespace hutch
