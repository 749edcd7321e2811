#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/providers/storage/checkpoint_record.hpp>
#include <hutch/providers/storage/checkpoint_store.hpp>
#include <hutch/providers/storage/tree.hpp>

// Each checkpoint is a folder with a made-up name that holds `info` and `tree`. It exists from
// the rename that brings the folder until `info` is unlinked.

namespace hutch {
namespace {

namespace fs = std::filesystem;

constexpr const char* info_name = "info";
constexpr const char* tree_name = "tree";

class StoredCheckpoint : public HeldCheckpoint {
 public:
  StoredCheckpoint(CheckpointInfo description, const fs::path& folder)
      : HeldCheckpoint{.info = std::move(description), .directory = folder / tree_name} {}
  StoredCheckpoint(const StoredCheckpoint&) = delete;
  StoredCheckpoint& operator=(const StoredCheckpoint&) = delete;

  ~StoredCheckpoint() {
    if (removed_) {
      std::ignore = remove_tree(folder());
    }
  }

  fs::path folder() const { return directory.parent_path(); }

  Result<void> unpublish() {
    if (::unlink((folder() / info_name).c_str()) != 0 && errno != ENOENT) {
      return storage::path_failure("remove", folder());
    }
    removed_ = true;
    return {};
  }

 private:
  std::atomic<bool> removed_ = false;
};

using Stored = std::shared_ptr<StoredCheckpoint>;

}  // namespace

class CheckpointStore::Impl {
 public:
  explicit Impl(Services& services) : services_(services), state_(services.state()) {}

  Result<CheckpointInfo> create(CheckpointInfo info, const Fill& fill) {
    const std::string name = info.name;
    HUTCH_TRY(validate_id("checkpoint name", name));
    HUTCH_TRY(reserve(name));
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

  Result<Stored> hold(const std::string& name) {
    const std::scoped_lock lock{mutex_};
    return find(name);
  }

  Result<std::vector<CheckpointInfo>> list() {
    const std::scoped_lock lock{mutex_};
    HUTCH_TRY(load());
    std::vector<CheckpointInfo> all;
    for (const auto& [name, stored] : by_name_) {
      if (stored) {
        all.push_back(stored->info);
      }
    }
    std::sort(all.begin(), all.end(), [](const CheckpointInfo& left, const CheckpointInfo& right) {
      return std::tie(left.created_at, left.name) < std::tie(right.created_at, right.name);
    });
    return all;
  }

  Result<void> remove(const std::string& name) {
    std::unique_lock lock{mutex_};
    HUTCH_LET(stored, find(name));
    HUTCH_TRY(stored->unpublish());
    by_name_.erase(name);
    lock.unlock();
    return state_.durable() ? storage::sync_directory(stored->folder()) : Result<void>{};
  }

 private:
  Result<Stored> find(const std::string& name) {
    HUTCH_TRY(load());
    const auto found = by_name_.find(name);
    if (found == by_name_.end() || !found->second) {
      return fail(Errc::not_found, "There is no checkpoint named '{}'", name);
    }
    return found->second;
  }

  Result<void> reserve(const std::string& name) {
    const std::scoped_lock lock{mutex_};
    HUTCH_TRY(load());
    if (by_name_.size() >= max_checkpoints) {
      return fail(Errc::resource_exhausted, "There are {} checkpoints already; remove some",
                  max_checkpoints);
    }
    if (!by_name_.emplace(name, nullptr).second) {
      return fail(Errc::already_exists,
                  "A checkpoint named '{}' exists already; remove it or choose another name", name);
    }
    return {};
  }

  Result<Stored> write(CheckpointInfo info, const Fill& fill) {
    if (info.created_at == Time{}) {
      info.created_at = Time::clock::now();
    }
    HUTCH_LET(scratch, state_.scratch());
    const fs::path tree = scratch->path() / tree_name;
    HUTCH_TRY(storage::make_directory(tree));
    HUTCH_TRY(fill(tree));
    HUTCH_LET(size, measure_tree(tree));
    info.size = size.bytes;
    HUTCH_TRY(storage::write_small_file(scratch->path() / info_name,
                                        storage::encode_checkpoint(info), false));
    const fs::path folder = root_ / make_uid();
    HUTCH_TRY(storage::make_directory(root_));
    auto stored = std::make_shared<StoredCheckpoint>(std::move(info), folder);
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
    HUTCH_LET(folders, storage::list_directory(root_));
    for (const std::string& folder : folders) {
      HUTCH_TRY(load_one(root_ / folder));
    }
    loaded_ = true;
    return {};
  }

  Result<void> load_one(const fs::path& folder) {
    const auto bytes = storage::read_small_file(folder / info_name);
    if (!bytes && bytes.error().code == Errc::resource_exhausted) {
      return Failure{bytes.error()};
    }
    if (!bytes && bytes.error().code == Errc::not_found) {
      finish_removal(folder);
      return {};
    }
    const auto info = bytes.and_then([&](const std::string& text) {
      return storage::decode_checkpoint(text, fmt::format("The checkpoint in {}", folder.native()));
    });
    if (!info) {
      services_.log(LogLevel::warning, info.error().message);
      return {};
    }
    by_name_[info->name] = std::make_shared<StoredCheckpoint>(*info, folder);
    return {};
  }

  /// A crash came between unlinking `info` and removing the rest. Only the tree goes, because the
  /// state directory may have had a `checkpoints` folder of its own.
  static void finish_removal(const fs::path& folder) {
    if (folder.filename().native().size() == make_uid().size()) {
      std::ignore = remove_tree(folder / tree_name);
      ::rmdir(folder.c_str());
    }
  }

  Services& services_;
  StateDirectory& state_;
  const fs::path root_ = state_.path() / "checkpoints";
  std::mutex mutex_;
  bool loaded_ = false;
  /// A null entry reserves the name of a checkpoint that is being written.
  std::map<std::string, Stored> by_name_;
};

CheckpointStore::CheckpointStore(Services& services) : impl_(std::make_unique<Impl>(services)) {}

CheckpointStore::~CheckpointStore() = default;

Result<CheckpointInfo> CheckpointStore::create(CheckpointInfo info, const Fill& fill) {
  return impl_->create(std::move(info), fill);
}

Result<std::shared_ptr<const HeldCheckpoint>> CheckpointStore::hold(const std::string& name) {
  HUTCH_LET(stored, impl_->hold(name));
  return std::shared_ptr<const HeldCheckpoint>{std::move(stored)};
}

Result<std::vector<CheckpointInfo>> CheckpointStore::list() {
  return impl_->list();
}

Result<void> CheckpointStore::remove(const std::string& name) {
  return impl_->remove(name);
}

}  // namespace hutch
