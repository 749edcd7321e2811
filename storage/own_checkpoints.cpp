#include <atomic>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/checkpoint_folder.hpp>
#include <hutch/storage/own_checkpoints.hpp>
#include <hutch/storage/tree.hpp>

// Each checkpoint's folder has a made-up name. It exists from the rename that brings the folder
// until `info` is unlinked.

namespace hutch::storage {
namespace {

namespace fs = std::filesystem;

/// A crash came between unlinking `info` and removing the rest. Only the tree goes, because the
/// state directory may have had a `checkpoints` folder of its own.
void finish_removal(const fs::path& folder) {
  if (folder.filename().native().size() == make_uid().size()) {
    std::ignore = remove_tree(folder / checkpoint_tree_name);
    ::rmdir(folder.c_str());
  }
}

}  // namespace

class OwnCheckpoints::Entry : public HeldCheckpoint {
 public:
  Entry(CheckpointInfo description, const fs::path& folder)
      : HeldCheckpoint{.info = std::move(description), .directory = folder / checkpoint_tree_name} {
  }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  ~Entry() {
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

OwnCheckpoints::OwnCheckpoints(StateDirectory& state, Warn warn)
    : state_(state), warn_(std::move(warn)), root_(state.path() / "checkpoints") {}

Result<CheckpointInfo> OwnCheckpoints::create(CheckpointInfo info, const Fill& fill) {
  const std::string name = info.name;
  HUTCH_TRY(reserve(info));
  const auto stored = guarded("Saving a checkpoint", [&] { return write(std::move(info), fill); });
  const std::scoped_lock lock{mutex_};
  if (!stored) {
    by_name_.erase(name);
    return Failure{stored.error()};
  }
  by_name_[name] = *stored;
  return (*stored)->info;
}

Result<CheckpointInfo> OwnCheckpoints::info(const std::string& name) {
  const std::scoped_lock lock{mutex_};
  HUTCH_LET(stored, find(name));
  return stored->info;
}

Result<CheckpointBackend::Held> OwnCheckpoints::hold(const std::string& name) {
  const std::scoped_lock lock{mutex_};
  HUTCH_LET(stored, find(name));
  return Held{std::move(stored)};
}

Result<std::vector<CheckpointInfo>> OwnCheckpoints::list() {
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

Result<void> OwnCheckpoints::remove(const std::string& name) {
  std::unique_lock lock{mutex_};
  HUTCH_LET(stored, find(name));
  HUTCH_TRY(stored->unpublish());
  by_name_.erase(name);
  lock.unlock();
  return state_.durable() ? sync_directory(stored->folder()) : Result<void>{};
}

Result<OwnCheckpoints::Stored> OwnCheckpoints::find(const std::string& name) {
  HUTCH_TRY(load());
  const auto found = by_name_.find(name);
  if (found == by_name_.end() || !found->second) {
    return no_such_checkpoint(name);
  }
  return found->second;
}

Result<void> OwnCheckpoints::reserve(const CheckpointInfo& info) {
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

Result<OwnCheckpoints::Stored> OwnCheckpoints::write(CheckpointInfo info, const Fill& fill) {
  HUTCH_LET(scratch, state_.scratch());
  HUTCH_LET(filled, fill_checkpoint_folder(scratch->path(), std::move(info), fill));
  const fs::path folder = root_ / make_uid();
  HUTCH_TRY(make_directory(root_));
  auto stored = std::make_shared<Entry>(std::move(filled), folder);
  if (auto published = swap_tree(scratch->path(), folder, state_.durable()); !published) {
    std::ignore = stored->unpublish();
    return Failure{std::move(published.error())};
  }
  return stored;
}

Result<void> OwnCheckpoints::load() {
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

Result<void> OwnCheckpoints::load_one(const fs::path& folder) {
  const auto found = read_checkpoint_folder(folder);
  if (found) {
    by_name_[found->name] = std::make_shared<Entry>(*found, folder);
  } else if (found.error().code == Errc::resource_exhausted) {
    return Failure{found.error()};
  } else if (found.error().code == Errc::not_found) {
    finish_removal(folder);
  } else {
    warn_(found.error().message);
  }
  return {};
}

}  // namespace hutch::storage
